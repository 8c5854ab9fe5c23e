import { printable } from './format.ts';
import type { Screen } from './terminal.ts';

const REDRAW_MS = 100;
const WIDTH = 24;
const CLEAR_LINE = '\r\x1b[2K';

/** Drawn on a terminal only, so logs and pipes stay clean. */
export class ProgressBar {
  readonly #screen: Screen;
  readonly #label: string;
  readonly #total: number;
  #drawnAtMs = -Infinity;

  constructor(screen: Screen, label: string, total: number) {
    this.#screen = screen;
    this.#label = printable(label);
    this.#total = total;
  }

  update(done: number): void {
    if (!this.#screen.isTTY || this.#total <= 1 || performance.now() - this.#drawnAtMs < REDRAW_MS) return;
    this.#drawnAtMs = performance.now();
    const share = Math.min(Math.max(done / this.#total, 0), 1);
    const bar = '#'.repeat(Math.round(share * WIDTH)).padEnd(WIDTH, '-');
    const line = `[${bar}] ${Math.floor(share * 100)}% ${done}/${this.#total} ${this.#label}`;
    this.#screen.write(CLEAR_LINE + line.slice(0, (this.#screen.columns || 80) - 1));
  }

  clear(): void {
    if (this.#drawnAtMs > -Infinity) this.#screen.write(CLEAR_LINE);
  }
}
