import type { Added } from './add.ts';

/** Thrown by a handler to say that trying again cannot help. The message ends the dead letter's `reason`. */
export class PermanentError extends Error {
  override name = 'PermanentError';
}

/** The reason of a job's aborted signal: the server may have given the job to another worker. */
export class LeaseLostError extends Error {
  override name = 'LeaseLostError';
}

/** The handler of a `call` failed for good, or no reply came in time. */
export class CallError extends Error {
  override name = 'CallError';
  readonly kind: 'failed' | 'timeout';
  /** The job's sequence. After a timeout the job is still queued, and this cancels it. */
  readonly sequence: number;

  constructor(kind: 'failed' | 'timeout', sequence: number, message: string) {
    super(message);
    this.kind = kind;
    this.sequence = sequence;
  }
}

/** The server is a stock nats-server, which would accept these features and then ignore them. */
export class MissingFeatureError extends Error {
  override name = 'MissingFeatureError';
  readonly features: string[];

  constructor(features: string[], advice = '') {
    super(`This server is not Godwit, and does not support: ${features.join(', ')}.${advice}`);
    this.features = features;
  }
}

/** Some jobs of an `addMany` were not confirmed. */
export class AddManyError extends Error {
  override name = 'AddManyError';
  /** One entry for each job that was sent, in order. Jobs past its end were not sent. */
  readonly results: (Added | Error)[];

  constructor(results: (Added | Error)[], total: number) {
    const failures = results.filter((result) => result instanceof Error);
    super(`Added ${results.length - failures.length} of ${total} jobs: ${failures[0].message}`, {
      cause: failures[0],
    });
    this.results = results;
  }
}

/** A handler may throw anything, also what `String` cannot convert. */
export function asError(thrown: unknown): Error {
  if (thrown instanceof Error && typeof thrown.message === 'string') return thrown;
  const isObject = Object(thrown) === thrown;
  const message = isObject ? (thrown as { message?: unknown }).message : String(thrown);
  return new Error(typeof message === 'string' ? message : 'An object with no message was thrown', {
    cause: thrown,
  });
}
