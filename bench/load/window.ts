import type { Trial } from '../harness/trial.ts';

const REFILLS_PER_WINDOW = 8;

/** Keeps a bounded number of messages in flight, so that no receiver falls behind and is cut off. */
export class Window {
  sent = 0;
  arrived = 0;
  readonly #trial: Trial;
  readonly #size: number;
  readonly #send: (count: number) => void;
  #goal = 0;
  #onGoal: () => void = () => {};

  constructor(trial: Trial, size: number, send: (count: number) => void) {
    this.#trial = trial;
    this.#size = size;
    this.#send = send;
  }

  /** Sends this many more, and resolves once they have all arrived. */
  run(count: number): Promise<void> {
    this.#goal += count;
    const done = new Promise<void>((resolve) => {
      this.#onGoal = resolve;
    });
    this.advance(this.arrived);
    return this.#trial.watch(done, () => `${this.arrived} of ${this.sent} messages arrived`);
  }

  /** Cuts the current run short at what has been sent. */
  stop(): void {
    this.#goal = this.sent;
    this.advance(this.arrived);
  }

  advance(arrived: number): void {
    if (arrived > this.sent) throw new Error(`${arrived} messages arrived, and only ${this.sent} were sent`);
    this.arrived = arrived;
    if (arrived === this.#goal) this.#onGoal();
    const room = this.#size - (this.sent - arrived);
    const count = Math.min(room, this.#goal - this.sent);
    if (count === 0 || room < this.#size / REFILLS_PER_WINDOW) return;
    this.sent += count;
    this.#send(count);
  }
}
