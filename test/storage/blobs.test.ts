import { expect, test } from 'vitest';
import { DamageError } from '../../src/storage/store.ts';
import { StoreRig, TINY_SIZES } from './store-rig.ts';

const blobOf = (label, length = 400) => Buffer.from(`<${label}>`.padEnd(length, '.'));

async function idle(rig, seconds) {
  for (let second = 0; second < seconds; second++) {
    await rig.clock.advance(1000);
    if (rig.store.wantsCheckpoint) await rig.checkpoint();
  }
}

test('a blob reads the same before it is written, after, and after a power cut', async () => {
  const rig = await StoreRig.open();
  const id = rig.store.blobs.put(blobOf('a'));
  const check = async () => {
    const { blobs } = rig.store;
    expect(blobs.read(id)).toEqual(blobOf('a'));
    expect(await rig.clock.finish(blobs.load(id))).toEqual(blobOf('a'));
    expect(String(blobs.readPart(id, 1, 4))).toBe('a>.');
  };
  expect(rig.store.blobs.unwrittenBytes).toBe(400);
  await check();
  await rig.checkpoint('saved');
  expect(rig.store.blobs.unwrittenBytes).toBe(0);
  await check();
  rig.disk.crash();
  await rig.open();
  expect(String(rig.store.recovered.state)).toBe('saved');
  await check();
});

test('a checkpoint keeps the blobs of its moment, and waits for the journal', async () => {
  const rig = await StoreRig.open();
  const id = rig.store.blobs.put(blobOf('kept'));
  let confirm = () => {};
  const saving = rig.store.checkpoint(0, Buffer.from('state'), new Promise((resolve) => (confirm = resolve)));
  rig.store.blobs.release(id);
  await rig.clock.advance(5000);
  expect(rig.disk.files().get('/data/store/manifest').bytes.includes('state')).toBe(false);
  confirm();
  await rig.clock.finish(saving);
  await rig.clock.advance(5000);
  rig.disk.crash();
  await rig.open();
  expect(rig.store.blobs.read(id)).toEqual(blobOf('kept'));
});

test('a few survivors among many dead blobs keep little disk, and keep their ids', async () => {
  const rig = await StoreRig.open();
  const survivors = new Map();
  for (let round = 0; round < 40; round++) {
    const ids = Array.from({ length: 20 }, (_, index) => rig.store.blobs.put(blobOf(`${round}.${index}`)));
    await rig.checkpoint();
    survivors.set(ids[0], blobOf(`${round}.0`));
    for (const id of ids.slice(1)) rig.store.blobs.release(id);
  }
  await idle(rig, 6);
  expect(rig.bytesIn('segment')).toBeLessThan(2 * 40 * 416 + TINY_SIZES.segmentBytes);
  rig.disk.crash();
  await rig.open();
  for (const [id, bytes] of survivors) expect(rig.store.blobs.read(id)).toEqual(bytes);
  for (const id of survivors.keys()) rig.store.blobs.release(id);
  await idle(rig, 3);
  expect(rig.bytesIn('segment')).toBe(0);
  await rig.clock.advance(5000);
  expect(rig.clock.pendingCount).toBe(0);
});

test('hundreds of segments are read through few open files, and closing leaves none', async () => {
  const rig = await StoreRig.open();
  const ids = Array.from({ length: 200 }, (_, index) => rig.store.blobs.put(blobOf(index, 5000)));
  await rig.checkpoint();
  for (const [index, id] of ids.entries())
    expect(rig.store.blobs.read(id).equals(blobOf(index, 5000))).toBe(true);
  expect(rig.filesNamed('segment').length).toBe(200);
  expect(rig.disk.openFileCount).toBeLessThan(40);
  await rig.close();
  expect([rig.disk.openFileCount, rig.clock.pendingCount]).toEqual([0, 0]);
});

test('a damaged blob names its file, also after compaction, and spares its neighbours', async () => {
  const rig = await StoreRig.open();
  const { blobs } = rig.store;
  const [damaged, intact, ...rest] = Array.from({ length: 12 }, (_, index) => blobs.put(blobOf(index)));
  await rig.checkpoint();
  const file = rig.damage('<0>');
  expect(() => blobs.read(damaged)).toThrow(`${file} is damaged`);
  for (const id of rest) blobs.release(id);
  await idle(rig, 5);
  expect(blobs.fileOf(damaged)).not.toBe(file);
  await expect(rig.clock.finish(blobs.load(damaged))).rejects.toBeInstanceOf(DamageError);
  expect(blobs.read(intact)).toEqual(blobOf(1));
});

test('a missing segment is logged on opening, and its blobs read as damaged', async () => {
  const rig = await StoreRig.open();
  const id = rig.store.blobs.put(blobOf('gone'));
  await rig.checkpoint();
  const file = rig.store.blobs.fileOf(id);
  await rig.close();
  await rig.clock.finish(rig.disk.mount().remove(file));
  await rig.open();
  expect(rig.logs).toContainEqual(expect.objectContaining({ level: 'error', file }));
  expect(() => rig.store.blobs.readPart(id, 0, 1)).toThrow(DamageError);
});

test('a failed background write asks for a checkpoint, which rejects', async () => {
  const rig = await StoreRig.open();
  rig.store.blobs.put(blobOf('unlucky'));
  rig.disk.failsNext = 'write';
  await rig.clock.advance(100);
  expect(rig.store.wantsCheckpoint).toBe(true);
  await expect(rig.checkpoint()).rejects.toThrow('EIO');
});

test('once a checkpoint has failed, no later one is tried', async () => {
  const rig = await StoreRig.open();
  rig.store.blobs.put(blobOf('in doubt'));
  rig.disk.failsNext = 'sync';
  await expect(rig.checkpoint()).rejects.toThrow('EIO');
  await expect(rig.checkpoint()).rejects.toThrow('EIO');
});

test('on a disk that another program fills, the journal and checkpoints go on, and room comes back', async () => {
  const rig = await StoreRig.open();
  await rig.append('first');
  await rig.clock.advance(1000);
  rig.disk.foreignBytes += rig.disk.freeBytes;
  await rig.append('second');
  await rig.clock.advance(300);
  expect(rig.store.hasRoom).toBe(false);
  let id = rig.store.blobs.put(blobOf('page'));
  for (let index = 0; index < 1000; index++) {
    await rig.append('ack');
    if (!rig.store.wantsCheckpoint) continue;
    rig.store.blobs.release(id);
    id = rig.store.blobs.put(blobOf('page'));
    await rig.checkpoint();
  }
  expect(rig.store.hasRoom).toBe(false);
  rig.disk.foreignBytes = 0;
  await rig.clock.advance(1000);
  expect(rig.store.hasRoom).toBe(true);
  expect(rig.bytesIn('reserve')).toBe(TINY_SIZES.reserveBytes);
});
