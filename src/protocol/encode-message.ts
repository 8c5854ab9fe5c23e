import type { Chunk } from '../support/buffer-pool.ts';
import { NO_BYTES, writeDecimal } from '../support/bytes.ts';
import type { Message } from './message.ts';

const SPACE = 32;
const LETTER_H = 72;
/** `MSG ` and CR LF as little-endian words. */
const MSG_WORD = 0x2047534d;
const LINE_END_WORD = 0x0a0d;
/** The verb, the spaces, two sizes and two line ends. */
const MOST_FRAMING_BYTES = 36;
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

function copy(start: number, end: number, chunk: Chunk, offset: number): number {
  const length = end - start;
  const from = sourceOffset + start;
  const input = sourceView;
  const output = chunk.view;
  if (length > WORD_COPY_BYTES) {
    chunk.bytes.set(new Uint8Array(sourceMemory, from, length), offset);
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

/** No less than what `encodeMessage` writes. */
export function encodedSizeBound(message: Message, sid: string): number {
  const names = message.subjectEnd - message.subjectStart + message.replyEnd - message.replyStart;
  return names + sid.length + message.payloadEnd - message.headersStart + MOST_FRAMING_BYTES;
}

/** Appends a MSG or HMSG operation to the chunk. The sid has one character per byte. */
export function encodeMessage(message: Message, sid: string, takesHeaders: boolean, chunk: Chunk): void {
  if (message.bytes !== source) selectSource(message.bytes);
  const { bytes, view } = chunk;
  const bodyStart = takesHeaders ? message.headersStart : message.payloadStart;
  const headerBytes = message.payloadStart - bodyStart;
  let at = chunk.length;
  if (headerBytes > 0) bytes[at++] = LETTER_H;
  view.setInt32(at, MSG_WORD, true);
  at = copy(message.subjectStart, message.subjectEnd, chunk, at + 4);
  bytes[at++] = SPACE;
  for (let index = 0; index < sid.length; index++) bytes[at++] = sid.charCodeAt(index);
  bytes[at++] = SPACE;
  if (message.replyEnd > message.replyStart) {
    at = copy(message.replyStart, message.replyEnd, chunk, at);
    bytes[at++] = SPACE;
  }
  if (headerBytes > 0) {
    at = writeDecimal(bytes, at, headerBytes);
    bytes[at++] = SPACE;
  }
  at = writeDecimal(bytes, at, message.payloadEnd - bodyStart);
  view.setUint16(at, LINE_END_WORD, true);
  at = copy(bodyStart, message.payloadEnd, chunk, at + 2);
  view.setUint16(at, LINE_END_WORD, true);
  chunk.length = at + 2;
}
