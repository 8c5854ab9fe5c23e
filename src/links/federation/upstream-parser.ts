import { Message } from '../../protocol/message.ts';
import { NO_BYTES } from '../../support/bytes.ts';

const LINE_FEED = 10;
const SPACE = 32;
const ZERO = 48;
const LETTER_H = 72;
const LETTER_M = 77;
const MAX_LINE_BYTES = 1 << 20;
/** The highest `max_payload`, and room for the headers that a server adds. */
const MAX_MESSAGE_BYTES = 65 << 20;
const MAX_WORDS = 6;

export interface ParsedListener {
  onLine(line: string): void;
  /** The message is valid during the call only. */
  onMessage(subscriptionId: number, message: Message): void;
}

function numberIn(bytes: Buffer, start: number, end: number): number {
  let value = 0;
  for (let at = start; at < end; at++) {
    const digit = bytes[at] - ZERO;
    if (digit < 0 || digit > 9) throw new Error('the upstream sent a message with a bad number');
    value = value * 10 + digit;
  }
  return value;
}

/** Reads what a server sends to a client. Messages are passed on where they lie, byte for byte. */
export class UpstreamParser {
  readonly #listener: ParsedListener;
  readonly #message = new Message();
  readonly #starts = new Int32Array(MAX_WORDS);
  readonly #ends = new Int32Array(MAX_WORDS);
  #kept: Buffer[] = [];
  #missingBytes = 0;

  constructor(listener: ParsedListener) {
    this.#listener = listener;
  }

  /** Throws if it is not the NATS protocol. */
  read(chunk: Buffer): void {
    this.#kept.push(chunk);
    this.#missingBytes -= chunk.length;
    if (this.#missingBytes > 0) return;
    const bytes = this.#kept.length === 1 ? chunk : Buffer.concat(this.#kept);
    let start = 0;
    this.#missingBytes = 0;
    while (start < bytes.length) {
      const next = this.#readOne(bytes, start);
      this.#missingBytes = Math.max(next - bytes.length, 0);
      if (this.#missingBytes > 0) break;
      start = next;
    }
    this.#kept = start < bytes.length ? [bytes.subarray(start)] : [];
    this.#message.bytes = NO_BYTES;
  }

  /** Returns where the operation ends, which is past the bytes if it is not yet whole. */
  #readOne(bytes: Buffer, start: number): number {
    const lineFeed = bytes.indexOf(LINE_FEED, start);
    if (lineFeed < 0) {
      if (bytes.length - start > MAX_LINE_BYTES) throw new Error('the upstream sent a line that is too long');
      return bytes.length + 1;
    }
    const hasHeaders = bytes[start] === LETTER_H;
    if (!hasHeaders && bytes[start] !== LETTER_M) {
      this.#listener.onLine(bytes.toString('utf8', start, lineFeed).trim());
      return lineFeed + 1;
    }
    const starts = this.#starts;
    const ends = this.#ends;
    const last = this.#split(bytes, start, lineFeed - 1) - 1;
    const replyCount = last - (hasHeaders ? 4 : 3);
    if (replyCount !== 0 && replyCount !== 1) throw new Error('the upstream does not speak NATS');
    const size = numberIn(bytes, starts[last], ends[last]);
    const headerBytes = hasHeaders ? numberIn(bytes, starts[last - 1], ends[last - 1]) : 0;
    if (size > MAX_MESSAGE_BYTES || headerBytes > size)
      throw new Error('the upstream sent a message with a bad size');
    const next = lineFeed + size + 3;
    if (next > bytes.length) return next;
    const message = this.#message;
    message.bytes = bytes;
    message.subjectStart = starts[1];
    message.subjectEnd = ends[1];
    message.replyStart = starts[3];
    message.replyEnd = replyCount === 1 ? ends[3] : starts[3];
    message.headersStart = lineFeed + 1;
    message.payloadStart = lineFeed + 1 + headerBytes;
    message.payloadEnd = next - 2;
    this.#listener.onMessage(numberIn(bytes, starts[2], ends[2]), message);
    return next;
  }

  /** Returns the number of words, or 0 if there are too many. */
  #split(bytes: Buffer, start: number, end: number): number {
    let count = 0;
    for (let at = start; at < end; at++) {
      if (bytes[at] === SPACE) continue;
      if (count === MAX_WORDS) return 0;
      this.#starts[count] = at;
      while (at < end && bytes[at] !== SPACE) at++;
      this.#ends[count++] = at;
    }
    return count;
  }
}
