import type { BufferPool, Chunk } from '../support/buffer-pool.ts';
import { NO_BYTES } from '../support/bytes.ts';
import { ControlLine, INCOMPLETE, isBlank } from './control-line.ts';
import { Message } from './message.ts';

const LINE_FEED = 10;
const CARRIAGE_RETURN = 13;
const LOWER_CASE_BIT = 0x20;
const PUB_WORD = 0x627570;
const VERBS = ['pub', 'hpub', 'sub', 'unsub', 'ping', 'pong', 'connect'] as const;
/** The longest verb, a blank and a line end. */
const LINE_FRAMING_BYTES = 10;
const MANY_OPERATIONS = 32;

const PROTOCOL_ERRORS = {
  syntax: 'Unknown Protocol Operation',
  controlLine: 'maximum control line exceeded',
  payload: 'Maximum Payload Violation',
  headers: 'message headers not supported',
} as const;

/** Subjects, queue names and sids arrive with one character per byte. */
export interface OperationHandler {
  /** Called for any operation but CONNECT while `awaitsConnect` is set, before it is buffered. */
  onMissingConnect(): void;
  onConnect(json: string): void;
  onPublish(message: Message): void;
  onSubscribe(subject: string, queue: string | undefined, sid: string): void;
  /** The maximum is 0 or less when there is none. */
  onUnsubscribe(sid: string, maxMessages: number): void;
  onPing(): void;
  onPong(): void;
  /** Called between operations now and then, as a chance to stop. */
  onManyOperations(): void;
  /** The parser has stopped for good. */
  onProtocolError(error: string): void;
}

/** Shared by all parsers: each is done with it before it calls its handler. */
const line = new ControlLine();

/**
 * Turns a client's bytes into operations. Whole operations are read where they lie. Only one that a read
 * cuts short is copied, and it is then read from that copy by the same code.
 */
export class Parser {
  maxPayloadBytes = 0;
  maxControlLineBytes = 0;
  takesHeaders = false;
  awaitsConnect = false;
  /** Set by the handler to make `parse` return after the current operation. */
  isStopped = false;
  readonly #handler: OperationHandler;
  readonly #pool: BufferPool;
  readonly #message = new Message();
  #state: 'between' | 'in-line' | 'in-payload' = 'between';
  #carried: Chunk | undefined = undefined;
  /** In a payload: the size of the whole operation. */
  #operationBytes = 0;
  #operationCount = 0;

  constructor(handler: OperationHandler, pool: BufferPool) {
    this.#handler = handler;
    this.#pool = pool;
  }

  /** Returns the offset reached, which is `end` unless it was stopped. */
  parse(bytes: Buffer, end: number): number {
    let at = 0;
    while (this.#carried !== undefined && at < end && !this.isStopped) at = this.#continue(bytes, at, end);
    while (at < end && !this.isStopped) {
      const next = this.#read(bytes, at, end);
      if (next === INCOMPLETE) this.#carry(bytes, at, end);
      at = next === INCOMPLETE ? end : next;
      if (++this.#operationCount < MANY_OPERATIONS || this.isStopped) continue;
      this.#operationCount = 0;
      this.#handler.onManyOperations();
    }
    this.#message.bytes = NO_BYTES;
    return at;
  }

  #continue(bytes: Buffer, from: number, end: number): number {
    let until = from + this.#operationBytes - (this.#carried as Chunk).length;
    if (this.#state === 'in-line') {
      const limit = Math.min(end, from + this.maxControlLineBytes + LINE_FRAMING_BYTES);
      for (until = from + 1; until < limit && bytes[until - 1] !== LINE_FEED; ) until++;
    }
    const carried = this.#carry(bytes, from, Math.min(until, end));
    if (until > end) return end;
    if (this.#read(carried.bytes, 0, carried.length) !== INCOMPLETE) {
      this.#state = 'between';
      this.#carried = undefined;
      this.#pool.give(carried);
    }
    return until;
  }

  #carry(bytes: Buffer, from: number, until: number): Chunk {
    const old = this.#carried;
    const filled = (old?.length ?? 0) + until - from;
    const size = this.#state === 'in-payload' ? this.#operationBytes : filled;
    const carried = old !== undefined && old.bytes.length >= size ? old : this.#pool.take(size);
    if (old !== undefined && old !== carried) {
      carried.length = old.bytes.copy(carried.bytes, 0, 0, old.length);
      this.#pool.give(old);
    }
    carried.length += bytes.copy(carried.bytes, carried.length, from, until);
    this.#carried = carried;
    return carried;
  }

  /** Reads one operation, and returns the offset after it or `INCOMPLETE`. */
  #read(bytes: Buffer, start: number, end: number): number {
    if (this.awaitsConnect && (bytes[start] | LOWER_CASE_BIT) !== 'c'.charCodeAt(0)) {
      this.#handler.onMissingConnect();
      if (this.isStopped) return start;
    }
    if (start + 4 <= end && isBlank(bytes[start + 3])) {
      const word = bytes[start] | (bytes[start + 1] << 8) | (bytes[start + 2] << 16) | 0x202020;
      if (word === PUB_WORD) return this.#readPublish(bytes, start, start + 4, end, 0);
    }
    for (let index = 0; index < VERBS.length; index++) {
      const verb = VERBS[index];
      let at = start;
      const until = Math.min(start + verb.length, end);
      while (at < until && (bytes[at] | LOWER_CASE_BIT) === verb.charCodeAt(at - start)) at++;
      if (at === end) return this.#awaitLine();
      if (at === start + verb.length) return this.#readArguments(verb, bytes, start, end);
    }
    return this.#fail(PROTOCOL_ERRORS.syntax, end);
  }

  #readArguments(verb: (typeof VERBS)[number], bytes: Buffer, start: number, end: number): number {
    const verbEnd = start + verb.length;
    const from = isBlank(bytes[verbEnd]) ? verbEnd + 1 : verbEnd;
    const needsBlank = verb !== 'ping' && verb !== 'pong' && verb !== 'connect';
    if (needsBlank && from === verbEnd) return this.#fail(PROTOCOL_ERRORS.syntax, end);
    if (verb === 'hpub') return this.#readPublish(bytes, start, from, end, 1);
    const next = this.#split(bytes, from, end);
    if (next === INCOMPLETE || this.isStopped) return next;
    const count = line.count;
    if (verb === 'ping') this.#handler.onPing();
    else if (verb === 'pong') this.#handler.onPong();
    else if (verb === 'connect') this.#handler.onConnect(bytes.toString('utf8', from, next));
    else if (verb === 'sub' && (count === 2 || count === 3)) {
      const queue = count === 3 ? line.raw(bytes, 1) : undefined;
      this.#handler.onSubscribe(line.raw(bytes, 0), queue, line.raw(bytes, count - 1));
    } else if (verb === 'unsub' && (count === 1 || count === 2)) {
      this.#handler.onUnsubscribe(line.raw(bytes, 0), count === 2 ? line.size(bytes, 1) : 0);
    } else return this.#fail(PROTOCOL_ERRORS.syntax, end);
    return next;
  }

  #readPublish(bytes: Buffer, start: number, from: number, end: number, headerSizes: 0 | 1): number {
    const bodyStart = this.#split(bytes, from, end);
    if (bodyStart === INCOMPLETE || this.isStopped) return bodyStart;
    const nameCount = line.count - 1 - headerSizes;
    if (nameCount !== 1 && nameCount !== 2) return this.#fail(PROTOCOL_ERRORS.syntax, end);
    const size = line.size(bytes, line.count - 1);
    const headerBytes = headerSizes === 0 ? 0 : line.size(bytes, nameCount);
    if (headerBytes < 0 || headerBytes > size) return this.#fail(PROTOCOL_ERRORS.syntax, end);
    if (headerSizes === 1 && !this.takesHeaders) return this.#fail(PROTOCOL_ERRORS.headers, end);
    if (size > this.maxPayloadBytes) return this.#fail(PROTOCOL_ERRORS.payload, end);
    const bodyEnd = bodyStart + size;
    if (bodyEnd + 2 > end) {
      this.#state = 'in-payload';
      this.#operationBytes = bodyEnd + 2 - start;
      return INCOMPLETE;
    }
    if (bytes[bodyEnd] !== CARRIAGE_RETURN || bytes[bodyEnd + 1] !== LINE_FEED) {
      return this.#fail(PROTOCOL_ERRORS.syntax, end);
    }
    const message = this.#message;
    message.bytes = bytes;
    message.subjectStart = message.routeStart = line.starts[0];
    message.subjectEnd = message.routeEnd = line.ends[0];
    message.replyStart = nameCount === 2 ? line.starts[1] : 0;
    message.replyEnd = nameCount === 2 ? line.ends[1] : 0;
    message.headersStart = bodyStart;
    message.payloadStart = bodyStart + headerBytes;
    message.payloadEnd = bodyEnd;
    this.#handler.onPublish(message);
    return bodyEnd + 2;
  }

  /** The limit counts the arguments alone: not the verb, and not the line end. */
  #split(bytes: Buffer, from: number, end: number): number {
    const next = line.split(bytes, from, end);
    const until = next === INCOMPLETE ? end : next - 1;
    const length = until - from - (bytes[until - 1] === CARRIAGE_RETURN ? 1 : 0);
    if (length > this.maxControlLineBytes) return this.#fail(PROTOCOL_ERRORS.controlLine, end);
    return next === INCOMPLETE ? this.#awaitLine() : next;
  }

  #awaitLine(): number {
    this.#state = 'in-line';
    return INCOMPLETE;
  }

  #fail(error: string, end: number): number {
    this.isStopped = true;
    this.#handler.onProtocolError(error);
    return end;
  }
}
