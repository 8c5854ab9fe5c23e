// Loaded into a server process: makes its store directory behave as a volume of a few megabytes.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { join } from 'node:path';

const directory = process.env.SMALL_VOLUME_DIRECTORY;
const totalBytes = Number(process.env.SMALL_VOLUME_BYTES);

function freeBytes() {
  const sizeOf = (name) => fs.statSync(join(directory, name), { throwIfNoEntry: false })?.size ?? 0;
  return Math.max(totalBytes - fs.readdirSync(directory).reduce((sum, name) => sum + sizeOf(name), 0), 0);
}

const { writev } = fs;
fs.writev = (descriptor, buffers, offset, callback) => {
  const status = fs.fstatSync(descriptor);
  const grownBytes = buffers.reduce((end, buffer) => end + buffer.length, offset) - status.size;
  if (!status.isFile() || !(grownBytes > 0) || grownBytes <= freeBytes())
    return writev(descriptor, buffers, offset, callback);
  setImmediate(callback, Object.assign(new Error('ENOSPC: no space left on device'), { code: 'ENOSPC' }));
};
fs.promises.statfs = async () => ({ bsize: 1, blocks: totalBytes, bavail: freeBytes() });
syncBuiltinESMExports();
