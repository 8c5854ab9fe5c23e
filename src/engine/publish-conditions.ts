import type { ApiError } from '../protocol/api-error.ts';
import { type Header, headerValue } from '../protocol/headers.ts';
import { isValidFilter } from '../protocol/subjects.ts';
import { refusals } from '../streams/errors.ts';
import type { Stream } from '../streams/stream.ts';
import { SubjectFilter } from '../streams/subject-filter.ts';

/** Headers that ask for a feature which the stream does not have turned on. */
const FEATURE_HEADERS = new Map<string, () => ApiError>([
  ['Nats-TTL', refusals.ttlDisabled],
  ['Nats-Incr', refusals.countersDisabled],
  ['Nats-Batch-Id', refusals.atomicDisabled],
  ['Nats-Schedule', refusals.schedulesDisabled],
]);

function isSequence(text: string, sequence: number): boolean {
  return /^\d+$/.test(text.trim()) && Number(text) === sequence;
}

function checkLastOnSubject({ log }: Stream, subject: string, headers: readonly Header[]): void {
  const expected = headerValue(headers, 'Nats-Expected-Last-Subject-Sequence');
  const other = headerValue(headers, 'Nats-Expected-Last-Subject-Sequence-Subject');
  if (!expected) {
    if (other) throw refusals.subjectWithoutSequence();
    return;
  }
  const last = log.lastMatching(
    other && isValidFilter(other) ? SubjectFilter.of(other) : SubjectFilter.exactly(other || subject),
  );
  if (!isSequence(expected, last)) throw refusals.wrongLastSequence(last);
}

/** Throws unless what the publisher's `Nats-` headers expect is so. */
export function checkConditions(stream: Stream, subject: string, headers: readonly Header[]): void {
  for (const [name] of headers) {
    const refusal = FEATURE_HEADERS.get(name);
    if (refusal) throw refusal();
  }
  const name = headerValue(headers, 'Nats-Expected-Stream');
  if (name && name !== stream.name) throw refusals.wrongStream();
  checkLastOnSubject(stream, subject, headers);
  const sequence = headerValue(headers, 'Nats-Expected-Last-Sequence');
  if (sequence && !isSequence(sequence, stream.log.lastSequence))
    throw refusals.wrongLastSequence(stream.log.lastSequence);
  const id = headerValue(headers, 'Nats-Expected-Last-Msg-Id');
  if (id && id !== stream.lastMessageId) throw refusals.wrongLastId(stream.lastMessageId);
}

/** What the message replaces, if it is a rollup. Throws if it may not be. */
export function rollupOf({ config }: Stream, headers: readonly Header[]): 'sub' | 'all' | undefined {
  const value = headerValue(headers, 'Nats-Rollup')?.toLowerCase();
  if (!value) return undefined;
  if (!config.allow_rollup_hdrs || config.deny_purge) throw refusals.badRollup('rollup not permitted');
  if (value !== 'sub' && value !== 'all') throw refusals.badRollup(`rollup value invalid: "${value}"`);
  return value;
}
