import { expect, onTestFinished, test } from 'vitest';
import { clientsOf, damageFile, flipBit } from '../faults/store-clients.ts';
import { startPostgres } from '../support/postgres.ts';
import { startTestServer, temporaryDirectory } from '../support/servers.ts';

test('a node with a damaged index does not lead without that stream, and a blank one has it whole', async () => {
  const postgres = await startPostgres();
  onTestFinished(postgres.stop);
  const start = (storeDirectory) =>
    startTestServer({ storeDirectory, configText: `jetstream { journal: "${postgres.url}" }` });
  const directory = temporaryDirectory();
  const first = await start(directory);
  const { js, manager } = await clientsOf(first);
  await manager.streams.add({ name: 'ORDERS', subjects: ['orders'] });
  await js.publish('orders', 'confirmed');
  await first.close();
  damageFile(directory, 'segment', 'confirmed', (bytes) => flipBit(bytes, bytes.lastIndexOf('orders')));

  await expect(start(directory)).rejects.toThrow(/stream ORDERS.*Empty the directory/);

  const blank = await start(temporaryDirectory());
  const stored = async () => (await clientsOf(blank)).manager.streams.getMessage('ORDERS', { seq: 1 });
  await expect.poll(async () => (await stored()).string(), { timeout: 30_000 }).toBe('confirmed');
});
