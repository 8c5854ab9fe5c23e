import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { JournalRefusal } from '../../storage/postgres/database.ts';
import { DamageError } from '../../storage/store.ts';
import type { Log } from '../../support/log.ts';
import type { SharedTerm } from '../jetstream-service.ts';
import { newNodeName, openSharedStore, prepareDirectory, type SharedStore } from './shared-store.ts';

const RETRY_MS = 250;

/** The server, as far as leading and standing by go. */
export interface Candidate {
  /** Opens the engine, which resolves on promotion, then lets clients in. */
  lead(term: SharedTerm): Promise<void>;
  /** Closes the ports, connections and links at once, then the engine and its store. */
  stepDown(): Promise<void>;
}

export interface FailoverOptions {
  url: string;
  /** PostgreSQL holds everything, so a node without one can start blank each time. */
  directory: string | undefined;
  log: Log;
}

/**
 * Takes a node round its cycle: join, stand by, lead, step down. A leader's memory may be ahead of the
 * journal, so each round starts again from the local checkpoint.
 */
export class Failover {
  /** Why this node does not lead; undefined while it does. */
  problem: string | undefined = 'this node is joining the journal';
  readonly #options: FailoverOptions;
  readonly #candidate: Candidate;
  readonly #directory: string;
  readonly #nodeName = newNodeName();
  readonly #stopping = new AbortController();
  #shared: SharedStore | undefined;
  #running: Promise<void> | undefined;
  #endTerm: (cause: string) => void = () => {};
  #onSettled: (refusal?: Error) => void = () => {};

  constructor(options: FailoverOptions, candidate: Candidate) {
    this.#options = options;
    this.#candidate = candidate;
    this.#directory = resolve(options.directory ?? mkdtempSync(join(tmpdir(), 'godwit-')));
  }

  /** Resolves once the node leads, stands by, or is waiting for PostgreSQL. Rejects if it is refused. */
  async start(): Promise<void> {
    await prepareDirectory(this.#directory, this.#options.log);
    await new Promise<void>((settle, reject) => {
      this.#onSettled = (refusal) => (refusal ? reject(refusal) : settle());
      this.#running = this.#run();
    });
  }

  /** A leader goes on until the server has closed its engine, which lets the lease go. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    if (this.problem !== undefined) this.#shared?.journal.interrupt();
    this.#endTerm('the server is stopping');
    await this.#running;
  }

  removeThrowawayStore(): void {
    if (this.#options.directory === undefined) rmSync(this.#directory, { recursive: true, force: true });
  }

  async #run(): Promise<void> {
    const { signal } = this.#stopping;
    while (!signal.aborted) {
      try {
        await this.#serveOneTerm();
      } catch (error) {
        const { message } = error as Error;
        if (signal.aborted) break;
        if (error instanceof JournalRefusal || error instanceof DamageError) {
          this.problem = `this node has given up: ${message}`;
          this.#options.log.error({}, `This node will not lead: ${message}`);
          this.#onSettled(error);
          return;
        }
        this.#report(`this node is waiting for the journal: ${message}`, 'warn');
      }
      await delay(RETRY_MS, undefined, { signal }).catch(() => {});
    }
  }

  async #serveOneTerm(): Promise<void> {
    const { signal } = this.#stopping;
    const ended = new Promise<string>((end) => {
      this.#endTerm = end;
    });
    const onLeaseLost = this.#endTerm;
    const onStandingBy = (): void => this.#report('this node is a standby', 'info');
    this.#shared = await openSharedStore({
      ...this.#options,
      directory: this.#directory,
      nodeName: this.#nodeName,
      signal,
      onStandingBy,
      onLeaseLost,
    });
    const { store, journal } = this.#shared;
    if (signal.aborted) journal.interrupt();
    try {
      await this.#candidate.lead({ store, directory: this.#directory, onFailure: onLeaseLost });
    } catch (error) {
      await this.#candidate.stepDown();
      throw error;
    }
    this.problem = undefined;
    this.#options.log.info({ epoch: journal.lease.epoch }, 'This node leads');
    this.#onSettled();
    const cause = await ended;
    if (signal.aborted) return;
    this.#report(`this node has stepped down: ${cause}`, 'warn');
    journal.lease.lose(cause);
    await this.#candidate.stepDown();
  }

  #report(problem: string, level: 'info' | 'warn'): void {
    if (problem !== this.problem) this.#options.log[level]({}, `T${problem.slice(1)}`);
    this.problem = problem;
    this.#onSettled();
  }
}
