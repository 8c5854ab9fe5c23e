// Orders wait out a grace period, are paid for, and go on to shipping in one atomic step.
// A customer's orders keep their order; express ones go first; a declined card ends as a dead letter.
// Run: node examples/order-pipeline.js
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '@nats-io/transport-node';
import { startServer } from 'godwit';
import { openQueue, PermanentError } from 'godwit/client';

const server = await startServer({ port: 0 });
const connection = await connect({ servers: server.url });

const schema = {
  type: 'object',
  required: ['order', 'customer'],
  properties: { order: { type: 'string' }, customer: { type: 'string' } },
};
const payments = await openQueue(connection, 'payments', { schema, retry: ['100ms', '1s'], maxAttempts: 3 });
const shipping = await openQueue(connection, 'shipping', { schema });

const place = (order, customer, priority) =>
  payments.add({ order, customer }, { id: order, group: customer, priority, delay: '500ms' });
await place('A1', 'a');
await place('A2', 'a');
await place('B1', 'b');
await place('C1', 'c');
await place('D1', 'd', 9);
console.log(`A1 sent twice is a duplicate: ${(await place('A1', 'a')).duplicate}`);
console.log(`B1 cancelled in its grace period: ${(await payments.cancel('B1')).cancelled}`);

async function untilIdle(queue) {
  for (;;) {
    const { delayed, blocked, ready, inFlight, retrying } = await queue.stats();
    if (delayed + blocked + ready + inFlight + retrying === 0) return;
    await sleep(50);
  }
}

// The worker starts late, so that there is a backlog for the express order to jump.
while ((await payments.stats()).delayed > 0) await sleep(50);

const declinedCustomers = new Set(['c']);
const cashier = payments.work(
  async (job) => {
    const { order, customer } = job.data;
    if (order === 'A1' && job.attempt === 1) throw new Error('the bank timed out');
    if (declinedCustomers.has(customer)) throw new PermanentError('card declined');
    // Stores the shipment and acks the payment together, so no crash can ship an order twice.
    await shipping.add(job.data, { group: customer, ack: job });
  },
  { onError: (error, job) => console.log(`${job?.data.order} failed: ${error.message}`) },
);
const packer = shipping.work((job) => console.log(`shipped ${job.data.order}`));

await untilIdle(payments);
for await (const job of payments.browse({ state: 'dead' })) {
  console.log(`dead letter ${job.data.order}: ${job.reason}`);
}
declinedCustomers.clear();
console.log(`redrove ${await payments.redrive()} once the card was fixed`);
await untilIdle(payments);
await untilIdle(shipping);

await Promise.all([cashier.close(), packer.close()]);
await connection.close();
await server.close();
