import { type ChildProcess, spawn } from 'node:child_process';
import type { Trial } from '../harness/trial.ts';

const LOG_TAIL_CHARACTERS = 4000;
const CLEAN_STOP_LIMIT_MS = 60_000;

export interface Launch {
  command: string[];
  /** What it logs once it serves. */
  readyText: string;
  /** What to tell someone who lacks the program. */
  advice: string;
  /** A process that is killed writes no CPU profile. */
  stopsCleanly?: boolean;
}

/** A server process, which ends with the trial. */
export class Child {
  log = '';
  readonly ready: Promise<void>;
  readonly #process: ChildProcess;
  readonly #exited: Promise<void>;
  #stopping = false;

  constructor(trial: Trial, { command: [program, ...words], readyText, advice, stopsCleanly }: Launch) {
    const child = spawn(program, words, { stdio: ['ignore', 'pipe', 'pipe'] });
    this.#process = child;
    child.on('error', (error) => trial.fail(new Error(`${error.message}. ${advice}`)));
    this.#exited = new Promise((resolve) => {
      child.on('close', (code, signal) => {
        if (!this.#stopping) trial.fail(new Error(`the server exited with ${signal ?? code}:\n${this.log}`));
        resolve();
      });
    });
    const ready = new Promise<void>((resolve) => {
      const append = (chunk: Buffer) => {
        this.log = this.log.slice(-LOG_TAIL_CHARACTERS) + chunk;
        if (this.log.includes(readyText)) resolve();
      };
      child.stdout.on('data', append);
      child.stderr.on('data', append);
    });
    this.ready = trial.watch(ready, () => `not ready:\n${this.log}`);
    trial.defer(() => (stopsCleanly ? this.#stop() : this.kill()));
  }

  get pid(): number {
    return this.#process.pid as number;
  }

  kill(signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
    this.#stopping = true;
    // There is no pid when the program could not be started.
    if (this.#process.pid !== undefined) this.#process.kill(signal);
    return this.#exited;
  }

  async #stop(): Promise<void> {
    const timer = setTimeout(() => this.kill(), CLEAN_STOP_LIMIT_MS);
    await this.kill('SIGTERM');
    clearTimeout(timer);
  }
}
