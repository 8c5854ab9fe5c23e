import type { Chunk } from '../support/buffer-pool.ts';
import { writeDecimal } from '../support/bytes.ts';
import { copyWords } from '../support/word-copy.ts';
import type { Message } from './message.ts';

const SPACE = 32;
const LETTER_H = 72;
/** `MSG ` and CR LF as little-endian words. */
const MSG_WORD = 0x2047534d;
const LINE_END_WORD = 0x0a0d;
/** The verb, the spaces, two sizes and two line ends. */
const MOST_FRAMING_BYTES = 36;

/** No less than what `encodeMessage` writes. */
export function encodedSizeBound(message: Message, sid: string): number {
  const names = message.subjectEnd - message.subjectStart + message.replyEnd - message.replyStart;
  return names + sid.length + message.payloadEnd - message.headersStart + MOST_FRAMING_BYTES;
}

/** Appends a MSG or HMSG operation to the chunk. The sid has one character per byte. */
export function encodeMessage(message: Message, sid: string, takesHeaders: boolean, chunk: Chunk): void {
  const source = message.bytes;
  const { bytes, view } = chunk;
  const bodyStart = takesHeaders ? message.headersStart : message.payloadStart;
  const headerBytes = message.payloadStart - bodyStart;
  let at = chunk.length;
  if (headerBytes > 0) bytes[at++] = LETTER_H;
  view.setInt32(at, MSG_WORD, true);
  at = copyWords(source, message.subjectStart, message.subjectEnd, bytes, view, at + 4);
  bytes[at++] = SPACE;
  for (let index = 0; index < sid.length; index++) bytes[at++] = sid.charCodeAt(index);
  bytes[at++] = SPACE;
  if (message.replyEnd > message.replyStart) {
    at = copyWords(source, message.replyStart, message.replyEnd, bytes, view, at);
    bytes[at++] = SPACE;
  }
  if (headerBytes > 0) {
    at = writeDecimal(bytes, at, headerBytes);
    bytes[at++] = SPACE;
  }
  at = writeDecimal(bytes, at, message.payloadEnd - bodyStart);
  view.setUint16(at, LINE_END_WORD, true);
  at = copyWords(source, bodyStart, message.payloadEnd, bytes, view, at + 2);
  view.setUint16(at, LINE_END_WORD, true);
  chunk.length = at + 2;
}
