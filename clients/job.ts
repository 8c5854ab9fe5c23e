import type { MsgHdrs } from '@nats-io/nats-core';
import type { Lease } from './lease.ts';

/** One delivery of a job to a handler. */
export interface Job<Data = unknown> {
  readonly data: Data;
  /** The `id` it was added with; else one made of its stream, sequence and time. The same on every attempt. */
  readonly id: string;
  readonly sequence: number;
  readonly subject: string;
  /** From 1. */
  readonly attempt: number;
  readonly headers: MsgHdrs;
  /** Aborted when the lease is lost. The handler's outcome is then ignored, and the job runs again. */
  readonly signal: AbortSignal;
}

/** Kept off the job itself, so that settling stays the worker's business. */
export const leases = new WeakMap<Job, Lease>();

export interface Delivery {
  attempt: number;
  sequence: number;
  /** Sequences start again when a stream is made anew; with the time they never repeat. */
  identity: string;
}

export function parseAckSubject(ackSubject: string): Delivery {
  const tokens = ackSubject.split('.');
  // The longer form has a domain and an account hash before the stream.
  const [stream, , attempt, sequence, , time] = tokens.slice(tokens.length === 9 ? 2 : 4);
  return { attempt: Number(attempt), sequence: Number(sequence), identity: `${stream}.${sequence}.${time}` };
}
