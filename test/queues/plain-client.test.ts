// Each feature through the `nats` 2.29 package alone, over TCP.
import { connect, headers, nanos } from 'nats';
import { expect, onTestFinished, test } from 'vitest';
import { startServerProcess, startTestServer } from '../support/servers.ts';

async function connectTo(url) {
  const nc = await connect({ servers: url, reconnect: false });
  onTestFinished(() => nc.close());
  const js = nc.jetstream({ timeout: 30_000 });
  const jsm = await nc.jetstreamManager({ timeout: 30_000 });
  return {
    nc,
    js,
    jsm,
    send(subject, body, fields = {}) {
      const block = headers();
      for (const [name, value] of Object.entries(fields)) block.set(name, value);
      return js.publish(subject, body, { headers: block });
    },
    async queue(name, config = {}, stream = 'JOBS') {
      await jsm.consumers.add(stream, { durable_name: name, ack_policy: 'explicit', ...config });
      return js.consumers.get(stream, name);
    },
    async operate(operation, request = {}) {
      return (
        await nc.request(`$JS.API.GODWIT.${operation}`, JSON.stringify(request), { timeout: 30_000 })
      ).json();
    },
  };
}

async function start(streamConfig = {}, server = undefined) {
  const { url } = server ?? (await startTestServer());
  const client = await connectTo(url);
  await client.jsm.streams.add({
    name: 'JOBS',
    subjects: ['jobs.>'],
    retention: 'workqueue',
    ...streamConfig,
  });
  return { ...client, url };
}

async function work(consumer, count) {
  const bodies = [];
  while (bodies.length < count) {
    const job = await consumer.next();
    bodies.push(job.string());
    await job.ackAck();
  }
  return bodies;
}

test('delay, and cancel within a grace period', async () => {
  const { send, queue, operate } = await start();
  const jobs = await queue('work');
  const dueMs = Date.now() + 200;
  await send('jobs.a', 'undone', { 'Godwit-Delay': '1h', 'Nats-Msg-Id': 'draft' });
  await send('jobs.a', 'later', { 'Godwit-Deliver-At': new Date(dueMs).toISOString() });
  expect(await work(jobs, 1)).toEqual(['later']);
  expect(Date.now()).toBeGreaterThanOrEqual(dueMs);
  expect((await operate('CANCEL.JOBS', { msg_id: 'draft' })).cancelled).toBe(true);
  await expect(send('jobs.a', '', { 'Godwit-Delay': '30' })).rejects.toThrow(/Godwit-Delay/i);
});

test('priority, on a push queue', async () => {
  const { nc, jsm, send } = await start();
  await send('jobs.a', 'newsletter', { 'Godwit-Priority': '1' });
  await send('jobs.a', 'reset', { 'Godwit-Priority': '9' });
  const pushed = nc.subscribe('pushed', { max: 2 });
  await jsm.consumers.add('JOBS', {
    durable_name: 'work',
    ack_policy: 'explicit',
    deliver_subject: 'pushed',
  });
  const bodies = [];
  for await (const message of pushed) bodies.push(message.string());
  expect(bodies).toEqual(['reset', 'newsletter']);
});

test('groups, and the refusal of a stale ack', async () => {
  const { send, queue } = await start();
  const jobs = await queue('work');
  for (const body of ['a1', 'a2', 'b1']) await send('jobs.a', body, { 'Godwit-Group': body[0] });
  const first = await jobs.next();
  expect(await work(jobs, 1)).toEqual(['b1']);
  first.msg.respond('-NAK');
  const again = await jobs.next();
  await expect(first.ackAck()).rejects.toMatchObject({ code: '503' });
  await again.ackAck();
  expect(await work(jobs, 1)).toEqual(['a2']);
});

test('fairness with group_by', async () => {
  const { send, queue } = await start();
  const jobs = await queue('work', { metadata: { 'godwit.group_by': 'token:2' } });
  for (const customer of ['big', 'big', 'big', 'small']) await send(`jobs.${customer}`, customer);
  expect(await work(jobs, 4)).toEqual(['big', 'small', 'big', 'big']);
});

test('fan-out with a selector', async () => {
  const { jsm, send, queue } = await start({ retention: 'interest' });
  const all = await queue('all');
  const wide = await queue('wide', { metadata: { 'godwit.selector': "kind = 'image' AND width > 2500" } });
  for (const width of ['900', '4000']) await send('jobs.a', width, { kind: 'image', width });
  expect([await work(all, 2), await work(wide, 1)]).toEqual([['900', '4000'], ['4000']]);
  expect((await jsm.streams.info('JOBS')).state.messages).toBe(0);
});

test('retry, dead letter and redrive', async () => {
  const { jsm, send, queue, operate } = await start();
  await jsm.streams.add({ name: 'DEAD', subjects: ['dead.>'] });
  const jobs = await queue('work', {
    max_deliver: 2,
    metadata: { 'godwit.retry': '20ms', 'godwit.dead_letter': 'dead.work' },
  });
  await send('jobs.a', 'flaky');
  for (let attempt = 1; attempt <= 2; attempt++) (await jobs.next()).nak();
  const letter = await (await queue('inspect', {}, 'DEAD')).next();
  expect(letter.headers.get('Godwit-Dead-Deliveries')).toBe('2');
  expect((await operate('REDRIVE.DEAD')).count).toBe(1);
  expect(await work(jobs, 1)).toEqual(['flaky']);
});

test('a halted group, across kill -9', async () => {
  const server = await startServerProcess();
  const { send, queue, operate } = await start({}, server);
  const jobs = await queue('work', {
    metadata: { 'godwit.dead_letter': 'keep', 'godwit.on_dead': 'halt_group' },
  });
  for (const body of ['poison', 'next']) await send('jobs.a', body, { 'Godwit-Group': 'g' });
  (await jobs.next()).term('unreadable');
  expect(await operate('STATS.JOBS.work')).toMatchObject({ dead: 1, blocked: 1 });
  const after = await connectTo((await server.restart()).url);
  expect((await after.operate('DISCARD.JOBS.work')).count).toBe(1);
  expect(await work(await after.js.consumers.get('JOBS', 'work'), 1)).toEqual(['next']);
});

test('browse and take', async () => {
  const { nc, send, queue, operate } = await start();
  const jobs = await queue('work');
  for (const body of ['one', 'two']) await send('jobs.a', body);
  const { messages } = await operate('BROWSE.JOBS.work', { state: 'ready', mark: 'dispatchers' });
  const { message, ack } = await operate('TAKE.JOBS.work', { seq: messages[1].seq });
  expect(atob(message.data)).toBe('two');
  await nc.request(ack, '+ACK', { timeout: 30_000 });
  expect(await jobs.info()).toMatchObject({ num_pending: 1, num_ack_pending: 0 });
});

test('redelivery on disconnect', async () => {
  const { url, send, queue } = await start();
  const jobs = await queue('work', {
    ack_wait: nanos(3_600_000),
    metadata: { 'godwit.on_disconnect': 'redeliver' },
  });
  await send('jobs.a', 'job');
  const worker = await connectTo(url);
  await (await worker.js.consumers.get('JOBS', 'work')).next();
  await worker.nc.close();
  expect((await jobs.next()).info.deliveryCount).toBe(2);
});

test('rate', async () => {
  const { send, queue } = await start();
  const jobs = await queue('work', { metadata: { 'godwit.rate': '1/m' } });
  for (const body of ['one', 'two']) await send('jobs.a', body);
  expect(await work(jobs, 1)).toEqual(['one']);
  expect(await jobs.next({ expires: 1000 })).toBeNull();
});

test('request and reply', async () => {
  const { nc, send, queue } = await start();
  const replies = nc.subscribe('replies.1')[Symbol.asyncIterator]();
  await send('jobs.a', '6', { 'Reply-To': 'replies.1', 'Correlation-Id': 'a7' });
  const request = await (await queue('work')).next();
  nc.publish(
    request.headers.get('Reply-To'),
    `${request.headers.get('Correlation-Id')} ${request.string() * 7}`,
  );
  expect((await replies.next()).value.string()).toBe('a7 42');
});

test('dedup by content, and the exactly-once step', async () => {
  const { jsm, send, queue } = await start({ metadata: { 'godwit.dedup_by': 'content' } });
  await jsm.streams.add({ name: 'INVOICES', subjects: ['invoices.>'] });
  await send('jobs.a', 'order-1');
  expect((await send('jobs.a', 'order-1')).duplicate).toBe(true);
  const job = await (await queue('work')).next();
  const step = { 'Godwit-Ack': job.reply };
  expect((await send('invoices.new', 'invoice-1', step)).seq).toBe(1);
  await expect(send('invoices.new', 'invoice-1', step)).rejects.toThrow(/Godwit-Ack/i);
  expect((await jsm.streams.info('JOBS')).state.messages).toBe(0);
});
