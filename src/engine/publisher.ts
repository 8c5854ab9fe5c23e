import { ApiError } from '../protocol/api-error.ts';
import { editHeaders, parseHeaders } from '../protocol/headers.ts';
import { Message } from '../protocol/message.ts';
import type { Origin } from '../routing/subject-space.ts';
import { refusals } from '../streams/errors.ts';
import { DEAD_LETTER_HEADER, HeaderSummary } from '../streams/header-summary.ts';
import { RecordKind, RemovalCause } from '../streams/records.ts';
import { writeDecimal } from '../support/bytes.ts';
import { ACK_HEADER, checkCurrent, completeStep, stepOf } from './exactly-once.ts';
import { checkConditions, rollupOf } from './publish-conditions.ts';
import type { StreamHost } from './stream-host.ts';

const MAX_HEADER_BYTES = 65_535;
const MAX_SUBJECT_BYTES = 65_535;
const CLOSING_BRACE = 125;
const summary = new HeaderSummary();

function isNotStored(name: string): boolean {
  return ACK_HEADER.test(name) || DEAD_LETTER_HEADER.test(name) || name === 'Nats-Request-Info';
}

/** Decides on each publish to a stream, stores it, and answers. */
export class Publisher {
  readonly #host: StreamHost;
  readonly #pubAck: Buffer;
  readonly #pubAckPrefixBytes: number;
  #wasDuplicate = false;

  constructor(host: StreamHost) {
    this.#host = host;
    const prefix = `${JSON.stringify({ stream: host.stream.name, domain: host.account.domain }).slice(0, -1)},"seq":`;
    this.#pubAckPrefixBytes = Buffer.byteLength(prefix);
    this.#pubAck = Buffer.alloc(this.#pubAckPrefixBytes + 40);
    this.#pubAck.write(prefix);
  }

  handle(message: Message, origin: Origin): void {
    const { context, space, stream } = this.#host;
    const isAnswered = message.hasReply && !stream.config.no_ack;
    context.scheduler.throttle(origin);
    try {
      const sequence = this.#admit(message, origin);
      if (!isAnswered) return;
      let end = writeDecimal(this.#pubAck, this.#pubAckPrefixBytes, sequence);
      if (this.#wasDuplicate) end += this.#pubAck.write(',"duplicate":true', end);
      this.#pubAck[end] = CLOSING_BRACE;
      context.output.answer(space, message, this.#pubAck, end + 1);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (isAnswered) context.output.sendJson(space, message.reply(), { error, stream: stream.name, seq: 0 });
    }
  }

  /** Throws if the stream, its account or the server has no room for the message. */
  checkRoomFor(message: Message): void {
    const { context, stream, retention, account } = this.#host;
    if (stream.config.sealed) throw refusals.sealed();
    if (message.payloadStart - message.headersStart > MAX_HEADER_BYTES) throw refusals.headersTooLarge();
    if (message.subjectEnd - message.subjectStart > MAX_SUBJECT_BYTES) throw refusals.messageTooLarge();
    retention.checkRoomFor(message);
    if (stream.isJournalled && !account.hasDiskRoom()) throw refusals.notStored('the disk is full');
    if (stream.dedup.isFull || context.indexMemory.overfilledBy(0)) {
      throw refusals.notStored('the memory for indexes and dedup ids is full');
    }
    const size = stream.log.sizeFor(message);
    const full = stream.log.size.overfilledBy(size);
    // A stream at its own `max_bytes` makes room by dropping its oldest, so it grows no further.
    const grows = stream.config.max_bytes <= 0 || stream.log.size.usedBytes + size <= stream.config.max_bytes;
    if (full && grows) throw full.parent ? refusals.accountFull() : refusals.serverFull();
  }

  /** Stores it under the next sequence, with no check, and applies the stream's limits. */
  append(message: Message, skipsDedup: boolean, timeMicros = this.#host.context.time.uniqueMicros()): number {
    const { context, stream, retention } = this.#host;
    const sequence = stream.log.lastSequence + 1;
    context.recorder.commitAppend(stream, message, sequence, timeMicros, skipsDedup);
    retention.afterAppend(sequence);
    return sequence;
  }

  #admit(message: Message, origin: Origin): number {
    const { context, stream } = this.#host;
    summary.scan(message);
    if (summary.problem !== '') throw refusals.badRequest(summary.problem);
    const timeMicros = context.time.uniqueMicros();
    const key = stream.dedupKeyOf(message, summary);
    const original = key ? stream.duplicateOf(key, Math.floor(timeMicros / 1000)) : 0;
    this.#wasDuplicate = original > 0;
    if (original === 0 && summary.hasDelay)
      this.#checkDueTime(summary.dueMs(timeMicros) - Math.floor(timeMicros / 1000));
    if (summary.hasDirectives) return this.#admitDirected(message, origin, original, timeMicros);
    if (original > 0) return original;
    this.checkRoomFor(message);
    return this.append(message, false, timeMicros);
  }

  #checkDueTime(waitMs: number): void {
    const { max_age: maxAge } = this.#host.stream.config;
    if (maxAge <= 0 || waitMs < maxAge / 1e6) return;
    const header = Number.isNaN(summary.delayMs) ? 'Godwit-Deliver-At' : 'Godwit-Delay';
    throw refusals.badRequest(`${header} takes a time within the stream's max_age of ${maxAge / 1e9}s`);
  }

  #admitDirected(given: Message, origin: Origin, original: number, timeMicros: number): number {
    const { context, stream } = this.#host;
    const headers = parseHeaders(given.headers());
    const step = stepOf(this.#host, headers, origin);
    if (original > 0) {
      completeStep(step);
      return original;
    }
    const subject = given.subject();
    checkCurrent(step);
    checkConditions(stream, subject, headers);
    const rollup = rollupOf(stream, headers);
    const message = headers.some(([name]) => isNotStored(name))
      ? Message.of({ subject, headers: editHeaders(given.headers(), isNotStored), payload: given.payload() })
      : given;
    this.checkRoomFor(message);
    const sequence = this.append(message, false, timeMicros);
    completeStep(step);
    if (rollup) {
      context.recorder.commit(
        stream,
        RecordKind.removeRange,
        1,
        sequence - 1,
        RemovalCause.purge,
        rollup === 'sub' ? subject : '',
      );
    }
    return sequence;
  }
}
