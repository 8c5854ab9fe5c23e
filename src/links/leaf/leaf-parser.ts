import { Message } from '../../protocol/message.ts';
import { equalBytes, NO_BYTES } from '../../support/bytes.ts';

const LINE_FEED = 10;
const CARRIAGE_RETURN = 13;
const SPACE = 32;
const TAB = 9;
const PLUS = 43;
const BAR = 124;
const MOST_SIZE_DIGITS = 9;
const MANY_OPERATIONS = 32;
const INCOMPLETE = -1;
const PLAIN_VERB = Buffer.from('LMSG');
const HEADERS_VERB = Buffer.from('HMSG');
const NO_QUEUES: readonly string[] = [];

/** Far above a client's, since a line may carry permissions or the names of many queue groups. */
export const MOST_LINE_BYTES = 64 * 1024;

/** What this end puts in a line at most, apart from the verb and the numbers. */
export const MOST_NAME_BYTES = MOST_LINE_BYTES - 64;

export interface LeafOperationHandler {
  /** Larger messages are skipped. */
  readonly maxPayloadBytes: number;
  /** Of the queue groups that match, only those named are to get it. */
  onMessage(message: Message, queues: readonly string[]): void;
  onOversizedMessage(subject: string): void;
  /** Any other operation, with its verb in upper case. */
  onControl(verb: string, argument: string): void;
  onManyOperations(): void;
  onProtocolError(error: string): void;
}

/** The starts and ends of the words of a line. Shared: each parser is done with it before it calls out. */
const bounds: number[] = [];

function splitWords(bytes: Buffer, start: number, end: number): number {
  let count = 0;
  for (let at = start; at < end; at++) {
    const from = at;
    while (at < end && bytes[at] !== SPACE && bytes[at] !== TAB && bytes[at] !== CARRIAGE_RETURN) at++;
    if (at === from) continue;
    bounds[2 * count] = from;
    bounds[2 * count++ + 1] = at;
  }
  return count;
}

function sizeIn(bytes: Buffer, word: number): number {
  const end = bounds[2 * word + 1];
  let size = end - bounds[2 * word] > MOST_SIZE_DIGITS ? Number.NaN : 0;
  for (let at = bounds[2 * word]; at < end; at++) {
    size = bytes[at] >= 48 && bytes[at] <= 57 ? size * 10 + bytes[at] - 48 : Number.NaN;
  }
  return size;
}

/** Turns the bytes of a leaf link into operations. Messages are read where they lie. */
export class LeafParser {
  /** Set by the handler to make `parse` return after the current operation. */
  isStopped = false;
  readonly #handler: LeafOperationHandler;
  readonly #message = new Message();
  /** Holds an operation that a read cut short. */
  #carried: Buffer = NO_BYTES;
  #carriedBytes = 0;
  #bytesToSkip = 0;
  #operationCount = 0;

  constructor(handler: LeafOperationHandler) {
    this.#handler = handler;
  }

  /** Returns the offset reached, which is `end` unless it was stopped. */
  parse(input: Buffer, inputEnd: number): number {
    const isContinued = this.#carriedBytes > 0;
    if (isContinued) this.#carry(input, 0, inputEnd);
    const bytes = isContinued ? this.#carried : input;
    const end = isContinued ? this.#carriedBytes : inputEnd;
    let at = 0;
    while (at < end && !this.isStopped) {
      const next = this.#bytesToSkip > 0 ? this.#skip(at, end) : this.#read(bytes, at, end);
      if (next === INCOMPLETE) break;
      at = next;
      if (++this.#operationCount % MANY_OPERATIONS === 0 && !this.isStopped) this.#handler.onManyOperations();
    }
    this.#message.bytes = NO_BYTES;
    if (isContinued && at === 0) return inputEnd;
    this.#carried = NO_BYTES;
    this.#carriedBytes = 0;
    if (this.isStopped) return inputEnd - (end - at);
    if (at < end) this.#carry(bytes, at, end);
    return inputEnd;
  }

  #carry(bytes: Buffer, from: number, until: number): void {
    const size = this.#carriedBytes + until - from;
    if (size > this.#carried.length) {
      const grown = Buffer.allocUnsafe(Math.max(size, 2 * this.#carried.length));
      this.#carried.copy(grown, 0, 0, this.#carriedBytes);
      this.#carried = grown;
    }
    this.#carriedBytes += bytes.copy(this.#carried, this.#carriedBytes, from, until);
  }

  #skip(at: number, end: number): number {
    const count = Math.min(this.#bytesToSkip, end - at);
    this.#bytesToSkip -= count;
    return at + count;
  }

  #read(bytes: Buffer, start: number, end: number): number {
    let lineEnd = start;
    while (lineEnd < end && bytes[lineEnd] !== LINE_FEED) lineEnd++;
    if (lineEnd - start > MOST_LINE_BYTES) return this.#fail('maximum control line exceeded', end);
    if (lineEnd === end) return INCOMPLETE;
    if (lineEnd - start > 4 && bytes[start + 4] === SPACE) {
      if (equalBytes(bytes, start, PLAIN_VERB, 0, 4)) return this.#readMessage(bytes, start, lineEnd, end, 1);
      if (equalBytes(bytes, start, HEADERS_VERB, 0, 4))
        return this.#readMessage(bytes, start, lineEnd, end, 2);
    }
    const line = bytes.toString('utf8', start, lineEnd - (bytes[lineEnd - 1] === CARRIAGE_RETURN ? 1 : 0));
    const [verb] = line.split(/[ \t]/, 1);
    this.#handler.onControl(verb.toUpperCase(), line.slice(verb.length + 1));
    return lineEnd + 1;
  }

  /** The words before the sizes are `subject [reply]`, `subject + reply queues…` or `subject | queues…`. */
  #readMessage(bytes: Buffer, start: number, lineEnd: number, end: number, sizeCount: 1 | 2): number {
    const nameCount = splitWords(bytes, start + 5, lineEnd) - sizeCount;
    if (nameCount < 1) return this.#fail('Invalid Message', end);
    const size = sizeIn(bytes, nameCount + sizeCount - 1);
    const headerBytes = sizeCount === 2 ? sizeIn(bytes, nameCount) : 0;
    const mark = nameCount > 2 && bounds[3] - bounds[2] === 1 ? bytes[bounds[2]] : 0;
    if (!(headerBytes <= size) || (nameCount > 2 && mark !== PLUS && mark !== BAR)) {
      return this.#fail('Invalid Message', end);
    }
    const bodyStart = lineEnd + 1;
    if (size > this.#handler.maxPayloadBytes) {
      this.#bytesToSkip = size + 2;
      this.#handler.onOversizedMessage(bytes.toString('utf8', bounds[0], bounds[1]));
      return bodyStart;
    }
    const bodyEnd = bodyStart + size;
    if (bodyEnd + 2 > end) return INCOMPLETE;
    if (bytes[bodyEnd] !== CARRIAGE_RETURN || bytes[bodyEnd + 1] !== LINE_FEED) {
      return this.#fail('Invalid Message', end);
    }
    const replyWord = mark === PLUS ? 2 : nameCount === 2 ? 1 : 0;
    const message = this.#message;
    message.bytes = bytes;
    message.subjectStart = message.routeStart = bounds[0];
    message.subjectEnd = message.routeEnd = bounds[1];
    message.replyStart = replyWord && bounds[2 * replyWord];
    message.replyEnd = replyWord && bounds[2 * replyWord + 1];
    message.headersStart = bodyStart;
    message.payloadStart = bodyStart + headerBytes;
    message.payloadEnd = bodyEnd;
    this.#handler.onMessage(message, mark ? this.#words(bytes, mark === PLUS ? 3 : 2, nameCount) : NO_QUEUES);
    return bodyEnd + 2;
  }

  #words(bytes: Buffer, from: number, until: number): string[] {
    const words: string[] = [];
    for (let at = from; at < until; at++)
      words.push(bytes.toString('utf8', bounds[2 * at], bounds[2 * at + 1]));
    return words;
  }

  #fail(error: string, end: number): number {
    this.isStopped = true;
    this.#handler.onProtocolError(error);
    return end;
  }
}
