import { SimulatedServer } from '../support/simulated-server.ts';

/** A server with stream S, its queue C, and four messages stored a second apart. */
export async function start(options = {}) {
  const server = await SimulatedServer.start(options);
  await server.addStream({ name: 'S', subjects: ['s.>'], allow_direct: true });
  await server.addConsumer('S', { durable_name: 'C' });
  for (const subject of ['s.a', 's.b', 's.a', 's.c']) {
    await server.publish(subject, 'x');
    await server.advance(1000);
  }
  return server;
}
