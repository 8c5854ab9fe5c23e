import { expect, test } from 'vitest';
import { DamageError } from '../../src/storage/store.ts';
import { StoreRig, TINY_SIZES } from './store-rig.ts';

const texts = (rig) => rig.replayed.map(String);

test('confirmed batches of any size come back in order after a power cut', async () => {
  const rig = await StoreRig.open();
  const batches = [0, 1, 35, 36, 37, 500, 50_000, 3].map((length, index) => String(index).repeat(length));
  await rig.append(...batches);
  rig.disk.crash();
  await rig.open();
  expect(texts(rig)).toEqual(batches);
});

test('checkpoints keep the journal bounded, and reused files give back no old batch', async () => {
  const rig = await StoreRig.open();
  for (let index = 0; index < 2000; index++) {
    await rig.append(`batch ${index}`);
    if (rig.store.wantsCheckpoint) await rig.checkpoint();
  }
  expect(rig.bytesIn('journal')).toBeLessThan(2 * TINY_SIZES.journalLimitBytes);
  await rig.checkpoint();
  await rig.append('last');
  rig.disk.crash();
  await rig.open();
  expect([rig.store.recovered.position, texts(rig)]).toEqual([2000, ['last']]);
});

test('a copy of a frame inside a batch is not taken for a frame', async () => {
  const twin = await StoreRig.open();
  await twin.append('one', 'two', 'three');
  const thirdFrame = twin.filesNamed('journal')[0].bytes.subarray(192, 256);
  const rig = await StoreRig.open();
  // The same seed gives the same store id, and the padding puts the copy on a sector boundary.
  await rig.append(Buffer.concat([Buffer.alloc(36), thirdFrame]));
  expect(rig.filesNamed('journal')[0].bytes.subarray(128, 192)).toEqual(thirdFrame);
  rig.disk.crash();
  await rig.open();
  expect(rig.position).toBe(1);
});

test.each([
  ['the body of a middle batch', 'second', 0, 2],
  ['the header of a middle batch', 'second', -20, 2],
  ['the body of the last batch', 'third', 0, 3],
  ['the header of the last batch', 'third', -28, 3],
])('damage in %s is reported, and not taken for a torn tail', async (_, text, shiftBytes, position) => {
  const rig = await StoreRig.open();
  await rig.append('first', 'second', 'third');
  await rig.clock.settle();
  rig.disk.kill();
  const file = rig.damage(text, shiftBytes);
  const error = await rig.open().catch((thrown) => thrown);
  expect(error).toBeInstanceOf(DamageError);
  expect(error).toMatchObject({ file, position });
});

test('a missing journal file is damage', async () => {
  const rig = await StoreRig.open();
  await rig.append('only');
  await rig.close();
  await rig.clock.finish(rig.disk.mount().remove('/data/store/journal-00000001'));
  await expect(rig.open()).rejects.toThrow('confirmed batch 1 is missing');
});

test.each(['write', 'sync'] as const)('a failed %s rejects the append', async (kind) => {
  const rig = await StoreRig.open();
  rig.disk.failsNext = kind;
  await expect(rig.append('doomed')).rejects.toThrow('EIO');
});

test('with syncing off a confirmed batch outlasts the process, and no sync is made', async () => {
  const rig = new StoreRig();
  rig.disk.failsNext = 'sync';
  await rig.open({ sync: false });
  await rig.append('early');
  rig.store.blobs.put(Buffer.from('blob'));
  await rig.checkpoint();
  await rig.append('late');
  expect(rig.disk.failsNext).toBe('sync');
  rig.disk.kill();
  await rig.open();
  expect(texts(rig)).toEqual(['late']);
});

test('another journal can take the place of the files', async () => {
  const calls = [];
  const journal = {
    replay: async () => {},
    append: async (batch) => void calls.push(`append ${batch}`),
    trimThrough: async (position) => void calls.push(`trim ${position}`),
    close: async () => void calls.push('close'),
  };
  const rig = await StoreRig.open({ openJournal: async () => journal });
  await rig.append('a');
  await rig.checkpoint();
  await rig.close();
  expect(calls).toEqual(['append a', 'trim 1', 'close']);
  expect(rig.filesNamed('journal')).toEqual([]);
});
