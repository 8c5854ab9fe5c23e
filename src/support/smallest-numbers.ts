/** Keeps the smallest few of many numbers, without sorting them all. */
export class SmallestNumbers {
  readonly #above: number;
  readonly #count: number;
  readonly #kept: Float64Array;
  #length = 0;
  #below = Number.POSITIVE_INFINITY;

  constructor(above: number, count: number) {
    this.#above = above;
    this.#count = count;
    this.#kept = new Float64Array(2 * count);
  }

  offer(value: number): void {
    if (value <= this.#above || value >= this.#below) return;
    this.#kept[this.#length++] = value;
    if (this.#length < this.#kept.length) return;
    this.#kept.sort();
    this.#length = this.#count;
    this.#below = this.#kept[this.#count - 1];
  }

  ascending(): number[] {
    return [...this.#kept.subarray(0, this.#length).sort().subarray(0, this.#count)];
  }
}
