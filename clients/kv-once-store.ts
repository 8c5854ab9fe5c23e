import { JetStreamApiCodes, JetStreamApiError } from '@nats-io/jetstream';
import { type KV, Kvm } from '@nats-io/kv';
import { delay, type NatsConnection } from '@nats-io/nats-core';
import { type Duration, toMs, toTimerMs } from './duration.ts';
import { LeaseLostError } from './errors.ts';
import type { OnceClaim, OnceStore } from './once.ts';
import { refuseUnknownOptions } from './options.ts';

export interface KvOnceOptions {
  /** How long a done id is remembered; default 7d. Fixed when the bucket is made. */
  remember?: Duration;
  /** How long a silent holder keeps an id before another takes over; default 30s. */
  lease?: Duration;
}

const DONE = 'done';
const POLL_MS = 100;
const MAX_ID_BYTES = 1024;

/** Keeps ids in a KV bucket. The handler is given a signal that aborts if another takes its id over. */
export async function kvOnceStore(
  connection: NatsConnection,
  bucketName: string,
  options: KvOnceOptions = {},
): Promise<OnceStore<AbortSignal>> {
  refuseUnknownOptions(options, ['remember', 'lease']);
  const rememberMs = toMs('remember', options.remember ?? '7d');
  const leaseMs = toTimerMs('lease', options.lease ?? '30s');
  const bucket = await new Kvm(connection).create(bucketName, { ttl: rememberMs, history: 1 });
  const { ttl } = await bucket.status();
  if (options.remember !== undefined && ttl !== rememberMs) {
    throw new Error(`The bucket '${bucketName}' exists and remembers for ${ttl}ms, not ${rememberMs}ms`);
  }
  return { claim: async (id) => claim(bucket, keyOf(id), leaseMs) };
}

/** Keys allow few characters, so the id goes in as base64url. */
function keyOf(id: string): string {
  const bytes = new TextEncoder().encode(id);
  if (bytes.length > MAX_ID_BYTES) throw new RangeError(`An id has at most ${MAX_ID_BYTES} bytes`);
  return btoa(String.fromCharCode(...bytes))
    .replaceAll('+', '-')
    .replaceAll('/', '_');
}

async function claim(bucket: KV, key: string, leaseMs: number): Promise<OnceClaim<AbortSignal> | undefined> {
  // A holder is dead once its entry has stood still for its lease, by our own clock: no two clocks are compared.
  let watched = { revision: 0, sinceMs: 0 };
  for (;;) {
    const entry = await bucket.get(key);
    const value = entry?.operation === 'PUT' ? entry.string() : '';
    if (value === DONE) return undefined;
    const revision = entry?.revision ?? 0;
    if (revision !== watched.revision) watched = { revision, sinceMs: performance.now() };
    if (performance.now() - watched.sinceMs < Number(value)) {
      await delay(POLL_MS);
      continue;
    }
    const claimed = await replace(bucket, key, String(leaseMs), revision);
    if (claimed) return hold(bucket, key, leaseMs, claimed);
  }
}

function hold(bucket: KV, key: string, leaseMs: number, firstRevision: number): OnceClaim<AbortSignal> {
  const abort = new AbortController();
  let revision = Promise.resolve(firstRevision);
  const renew = async (current: number): Promise<number> => {
    const next = await replace(bucket, key, String(leaseMs), current).catch(() => current);
    if (next) return next;
    clearInterval(renewals);
    abort.abort(new LeaseLostError('The lease was lost: another holder has taken this id'));
    return current;
  };
  const renewals = setInterval(() => {
    revision = revision.then(renew);
  }, leaseMs / 3);
  return {
    context: abort.signal,
    async commit() {
      clearInterval(renewals);
      await revision;
      // A handler that was told to stop may have returned without finishing.
      abort.signal.throwIfAborted();
      await bucket.put(key, DONE);
    },
    async release() {
      clearInterval(renewals);
      await replace(bucket, key, '', await revision);
    },
  };
}

/** The new revision, or undefined when another wrote first. */
async function replace(
  bucket: KV,
  key: string,
  value: string,
  previousSeq: number,
): Promise<number | undefined> {
  try {
    return await bucket.put(key, value, { previousSeq });
  } catch (error) {
    if (error instanceof JetStreamApiError && error.code === JetStreamApiCodes.StreamWrongLastSequence)
      return undefined;
    throw error;
  }
}
