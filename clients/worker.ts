import { headers, type Msg, type QueuedIterator, type Status } from '@nats-io/nats-core';
import { answer } from './call.ts';
import type { Codec } from './codec.ts';
import { asError, PermanentError } from './errors.ts';
import { type Job, leases, parseAckSubject } from './job.ts';
import { Lease } from './lease.ts';
import { positiveInteger, refuseUnknownOptions } from './options.ts';
import { Pulls } from './pulls.ts';
import type { QueueLink } from './queue-link.ts';

/** Returning acks the job, throwing retries it, and throwing a `PermanentError` ends it. */
export type Handler<Data, Result> = (job: Job<Data>) => Result | Promise<Result>;

export interface WorkOptions<Data = unknown> {
  /** Handlers running at once; default 1. */
  concurrency?: number;
  /** Told of every failed attempt, lost lease and failed pull. By default they go to `console.error`. */
  onError?: (error: Error, job?: Job<Data>) => void;
}

export interface Worker {
  /** Takes no more jobs, and resolves once the running ones are finished and settled. */
  close(): Promise<void>;
}

const PAUSE_AFTER_FAILED_PULL_MS = 1000;
const MAX_REASON_CHARACTERS = 1000;

export class QueueWorker<Data> implements Worker {
  readonly #link: QueueLink;
  readonly #codec: Codec<Data>;
  readonly #handler: Handler<Data, unknown>;
  readonly #concurrency: number;
  readonly #onError: (error: Error, job?: Job<Data>) => void;
  readonly #pulls: Pulls;
  readonly #statuses: QueuedIterator<Status>;
  readonly #unsettled = new Map<Lease, Promise<void>>();
  #running = 0;
  #isConnected = true;
  #isRefillQueued = false;
  #pause: ReturnType<typeof setTimeout> | undefined;
  #closing: Promise<void> | undefined;

  constructor(
    link: QueueLink,
    codec: Codec<Data>,
    handler: Handler<Data, unknown>,
    options: WorkOptions<Data>,
  ) {
    refuseUnknownOptions(options, ['concurrency', 'onError']);
    if (typeof handler !== 'function') throw new TypeError('work takes a function');
    if (link.connection.isClosed()) throw new Error('The connection is closed');
    this.#link = link;
    this.#codec = codec;
    this.#handler = handler;
    this.#concurrency = positiveInteger('concurrency', options.concurrency ?? 1);
    this.#onError =
      options.onError ??
      ((error, job) => console.error(`Queue ${link.name}${job ? `, job ${job.sequence}` : ''}:`, error));
    this.#pulls = new Pulls(link, {
      onDelivery: (message) => this.#start(message),
      onEnd: (error) => (error ? this.#pauseAfter(error) : this.#refillSoon()),
    });
    this.#statuses = link.connection.status() as QueuedIterator<Status>;
    void this.#followConnection();
    this.#refillSoon();
  }

  close(): Promise<void> {
    this.#closing ??= this.#drain();
    return this.#closing;
  }

  async #drain(): Promise<void> {
    clearTimeout(this.#pause);
    await this.#pulls.drain();
    await Promise.all(this.#unsettled.values());
    this.#statuses.stop();
  }

  async #followConnection(): Promise<void> {
    for await (const { type } of this.#statuses) {
      if (type === 'disconnect') {
        this.#isConnected = false;
        this.#pulls.abandon();
        if (this.#link.config.metadata?.['godwit.on_disconnect'] === 'redeliver')
          this.#loseLeases('the connection broke');
      } else if (type === 'reconnect') {
        this.#isConnected = true;
        // A worker started during the outage has pulls that never left.
        this.#pulls.abandon();
        for (const lease of this.#unsettled.keys()) lease.renew();
        this.#refillSoon();
      }
    }
    this.#pulls.abandon();
    this.#loseLeases('the connection closed');
    void this.close();
  }

  #loseLeases(cause: string): void {
    for (const lease of this.#unsettled.keys()) lease.lose(cause);
  }

  #pauseAfter(error: Error): void {
    if (this.#pause !== undefined || this.#closing) return;
    this.#pause = setTimeout(() => {
      this.#pause = undefined;
      this.#refillSoon();
    }, PAUSE_AFTER_FAILED_PULL_MS);
    this.#report(error);
  }

  /** Slots that come free in the same turn share one pull. */
  #refillSoon(): void {
    if (this.#isRefillQueued) return;
    this.#isRefillQueued = true;
    queueMicrotask(() => {
      this.#isRefillQueued = false;
      const { connection } = this.#link;
      if (this.#closing || this.#pause !== undefined || !this.#isConnected) return;
      if (connection.isClosed() || connection.isDraining()) return;
      this.#pulls.request(this.#concurrency - this.#running - this.#pulls.awaited);
    });
  }

  #start(message: Msg): void {
    const lease = new Lease(this.#link, message.reply as string);
    this.#running++;
    // Begun in a later turn, so that a handler which closes the worker finds its own job counted.
    const run = Promise.resolve().then(() => this.#run(message, lease));
    this.#unsettled.set(
      lease,
      run.finally(() => this.#unsettled.delete(lease)),
    );
  }

  async #run(message: Msg, lease: Lease): Promise<void> {
    const { connection, config } = this.#link;
    const { attempt, sequence, identity } = parseAckSubject(message.reply as string);
    let job: Job<Data> | undefined;
    let verdict: string | undefined = '+ACK';
    try {
      job = {
        data: this.#codec.decode(message.data),
        id: message.headers?.get('Nats-Msg-Id') || identity,
        sequence,
        subject: message.subject,
        attempt,
        headers: message.headers ?? headers(),
        signal: lease.signal,
      };
      leases.set(job, lease);
      const result = await this.#handler(job);
      if (!lease.isLost()) answer(connection, message, { result });
    } catch (thrown) {
      const error = asError(thrown);
      const reason = error.message.replace(/\s+/g, ' ').slice(0, MAX_REASON_CHARACTERS);
      verdict = error instanceof PermanentError ? `+TERM ${reason}` : undefined;
      if (!lease.isLost()) {
        if (verdict || attempt === config.max_deliver) answer(connection, message, { failure: reason });
        this.#report(error, job);
      }
    }
    // The verdict is written before the next pull, and both share one round trip.
    const settled = lease.isHeld() && (verdict ? lease.confirm(this.#fitToServer(verdict)) : lease.nak());
    this.#running--;
    this.#refillSoon();
    await settled;
    if (lease.isLost()) this.#report(lease.signal.reason, job);
  }

  /** Older nats-servers ignore a term that gives a reason. */
  #fitToServer(verdict: string): string {
    return this.#link.isGodwit() ? verdict : verdict.split(' ')[0];
  }

  #report(error: Error, job?: Job<Data>): void {
    try {
      this.#onError(error, job);
    } catch (thrown) {
      console.error('onError threw:', thrown);
    }
  }
}
