// One stream of events, three queues: each service gets the events that it wants, at its own pace.
// Run: node examples/ride-events.js
import { setTimeout as sleep } from 'node:timers/promises';
import { jetstream, jetstreamManager } from '@nats-io/jetstream';
import { headers } from '@nats-io/nats-core';
import { connect } from '@nats-io/transport-node';
import { startServer } from 'godwit';
import { kvOnceStore, once, openQueue } from 'godwit/client';

const server = await startServer({ port: 0 });
const connection = await connect({ servers: server.url });

// With interest retention an event is kept until every queue that reads it is done with it.
const manager = await jetstreamManager(connection);
await manager.streams.add({ name: 'RIDES', subjects: ['rides.*.*'], retention: 'interest' });

const pricing = await openQueue(connection, 'pricing', { stream: 'RIDES', subject: 'rides.*.completed' });
// The second token of the subject is the ride, so a ride's events are handled in order.
const analytics = await openQueue(connection, 'analytics', { stream: 'RIDES', groupBy: 'token:2' });
const notifications = await openQueue(connection, 'notifications', {
  stream: 'RIDES',
  selector: "Notify = 'sms'",
});

const sent = await kvOnceStore(connection, 'sent-notifications');
const timelines = new Map();
const workers = [
  pricing.work(({ data }) => console.log(`pricing: ${data.ride} costs ${3 + data.kilometres * 2}`)),
  analytics.work(
    ({ data }) => void timelines.set(data.ride, [...(timelines.get(data.ride) ?? []), data.event]),
    { concurrency: 8 },
  ),
  notifications.work(async ({ id, data }) => {
    // A redelivered event sends no second text.
    await once(id, sent, () => console.log(`notifications: ${data.ride} was ${data.event}`));
  }),
];

for (const event of ['requested', 'accepted', 'completed']) {
  for (const [ride, kilometres] of Object.entries({ r1: 4, r2: 11 })) {
    const eventHeaders = headers();
    if (event === 'accepted') eventHeaders.set('Notify', 'sms');
    await jetstream(connection).publish(
      `rides.${ride}.${event}`,
      JSON.stringify({ ride, event, kilometres }),
      {
        msgID: `${ride}-${event}`,
        headers: eventHeaders,
      },
    );
  }
}

for (const queue of [pricing, analytics, notifications]) {
  for (let left = 1; left > 0; await sleep(20)) {
    const { ready, blocked, inFlight } = await queue.stats();
    left = ready + blocked + inFlight;
  }
}
await Promise.all(workers.map((worker) => worker.close()));
for (const [ride, events] of timelines) console.log(`analytics: ${ride} ${events.join(' > ')}`);

await connection.close();
await server.close();
