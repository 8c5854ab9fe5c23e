import { statsOf } from '../../consumers/consumer-report.ts';
import { browse, take } from '../../consumers/queue-operations.ts';
import type { QueuedMessage, QueueState } from '../../consumers/queue-view.ts';
import { contentBytesOf } from '../../streams/stored-message.ts';
import { formatTimeMicros } from '../../support/time-text.ts';
import type { ApiRequest } from '../api-request.ts';
import { byteLength, MAX_NAME_BYTES, MILLISECOND_NS, SECOND_NS } from '../config/common.ts';
import { apiError, refuseIf } from '../errors.ts';
import { describeStored } from '../message-lookup.ts';
import { oneOf, readerOf, text, unsigned } from '../schema.ts';
import { queueOf, selectorOf } from './queue-request.ts';

const DEFAULT_MARK_TTL_NS = 5 * SECOND_NS;
/** Room for what surrounds the messages of a reply: its type, and `next` or the numbers of an ack subject. */
const ENVELOPE_BYTES = 180;

interface BrowseBody {
  state: QueueState;
  selector: string;
  after: number;
  limit: number;
  mark: string;
  mark_ttl: number;
}

const readBrowseRequest = readerOf<BrowseBody>({
  state: oneOf('', 'delayed', 'blocked', 'ready', 'in_flight', 'retrying', 'dead'),
  selector: text,
  after: unsigned,
  limit: unsigned,
  mark: text,
  mark_ttl: unsigned,
});

const readTakeRequest = readerOf<{ seq: number; selector: string; after: number }>({
  seq: unsigned,
  selector: text,
  after: unsigned,
});

function describeQueued({
  message,
  state,
  deliveries,
  priority,
  group,
  dueMs,
  reason,
  holder,
}: QueuedMessage): object {
  const due = dueMs === undefined ? undefined : formatTimeMicros(dueMs * 1000);
  const worker = holder && { cid: holder.id, name: holder.name || undefined };
  return {
    ...describeStored(message),
    state,
    deliveries,
    priority,
    group,
    due,
    reason,
    holder: worker,
  };
}

/** With the comma that follows it in a list. */
function jsonBytes(value: object): number {
  return byteLength(JSON.stringify(value)) + 1;
}

/** A message too large for any page is listed without its bulk, so that paging gets past it. */
function shortened(entry: QueuedMessage, roomBytes: number): object {
  const short = {
    ...describeQueued(entry),
    truncated: true,
    size: contentBytesOf(entry.message),
    data: undefined,
  };
  if (jsonBytes(short) <= roomBytes) return short;
  const shorter = { ...short, hdrs: undefined, group: undefined, reason: undefined, holder: undefined };
  if (jsonBytes(shorter) <= roomBytes) return shorter;
  return { seq: entry.message.sequence, state: entry.state, truncated: true };
}

function roomOf(request: ApiRequest): number {
  return request.api.engine.options.maxPayloadBytes - ENVELOPE_BYTES;
}

export function queueStats(request: ApiRequest): object {
  request.demandEmpty();
  return statsOf(queueOf(request));
}

export function browseQueue(request: ApiRequest): object {
  const {
    state,
    selector,
    after,
    limit = Number.POSITIVE_INFINITY,
    mark: name,
    mark_ttl: ttlNs,
  } = request.read(readBrowseRequest);
  refuseIf(ttlNs && !name, 'badRequestBecause', 'mark_ttl needs a mark');
  refuseIf(
    byteLength(name) > MAX_NAME_BYTES,
    'badRequestBecause',
    `a mark has at most ${MAX_NAME_BYTES} bytes`,
  );
  const mark = name ? { name, ttlMs: (ttlNs ?? DEFAULT_MARK_TTL_NS) / MILLISECOND_NS } : undefined;
  const messages: object[] = [];
  let roomBytes = roomOf(request);
  const next = browse(queueOf(request), { state, selector: selectorOf(selector), after, mark }, (entry) => {
    if (messages.length >= limit) return false;
    let described = describeQueued(entry);
    if (jsonBytes(described) > roomBytes) {
      if (messages.length > 0) return false;
      described = shortened(entry, roomBytes);
    }
    roomBytes -= jsonBytes(described);
    messages.push(described);
    return true;
  });
  return { messages, next };
}

export function takeFromQueue(request: ApiRequest): object {
  const { seq: sequence, selector, after } = request.read(readTakeRequest);
  refuseIf(!sequence === !selector, 'badRequestBecause', 'TAKE needs either seq or selector');
  const query = { sequences: sequence ? [sequence] : undefined, selector: selectorOf(selector), after };
  // The lease adds a due time and its holder, and the ack subject holds both names.
  const leaseBytes = jsonBytes({ names: request.names, holder: request.origin.name }) + 64;
  const taken = take(queueOf(request), query, request.origin, (entry) => {
    const isTooLarge = jsonBytes(describeQueued(entry)) + leaseBytes > roomOf(request);
    refuseIf(
      isTooLarge,
      'badRequestBecause',
      `message ${entry.message.sequence} does not fit in a reply as base64: pull it instead`,
    );
  });
  if (taken.entry) return { message: describeQueued(taken.entry), ack: taken.ackSubject };
  return { error: apiError('noMessage'), next: taken.next };
}
