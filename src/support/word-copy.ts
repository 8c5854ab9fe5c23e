import { NO_BYTES } from './bytes.ts';

/** Up to here, copying by words beats the view and the native call of a bulk copy. */
const WORD_COPY_BYTES = 320;

// Asking a buffer for its memory costs more than copying a small message, and most messages come from
// the same buffer as the one before.
let source: Buffer = NO_BYTES;
let sourceMemory: ArrayBufferLike = NO_BYTES.buffer;
let sourceView: DataView = new DataView(sourceMemory);
let sourceOffset = 0;

function selectSource(bytes: Buffer): void {
  source = bytes;
  sourceOffset = bytes.byteOffset;
  const memory = bytes.buffer;
  if (memory === sourceMemory) return;
  sourceMemory = memory;
  sourceView = new DataView(memory);
}

/** As `copyBytes`, for the parts of a message. `output` is a view of the target. */
export function copyWords(
  bytes: Buffer,
  start: number,
  end: number,
  target: Buffer,
  output: DataView,
  offset: number,
): number {
  if (bytes !== source) selectSource(bytes);
  const length = end - start;
  const from = sourceOffset + start;
  const input = sourceView;
  if (length > WORD_COPY_BYTES) {
    target.set(new Uint8Array(sourceMemory, from, length), offset);
    return offset + length;
  }
  let at = 0;
  // Doubles are the widest words that stay unboxed. Only a NaN may change on the way, so it ends this loop.
  for (; at + 32 <= length; at += 32) {
    const first = input.getFloat64(from + at, true);
    const second = input.getFloat64(from + at + 8, true);
    const third = input.getFloat64(from + at + 16, true);
    const fourth = input.getFloat64(from + at + 24, true);
    if (Number.isNaN(first) || Number.isNaN(second) || Number.isNaN(third) || Number.isNaN(fourth)) break;
    output.setFloat64(offset + at, first, true);
    output.setFloat64(offset + at + 8, second, true);
    output.setFloat64(offset + at + 16, third, true);
    output.setFloat64(offset + at + 24, fourth, true);
  }
  for (; at + 4 <= length; at += 4) output.setInt32(offset + at, input.getInt32(from + at, true), true);
  for (; at < length; at++) output.setUint8(offset + at, input.getUint8(from + at));
  return offset + length;
}
