const SMALLEST_BITS = 12;
const LARGEST_BITS = 21;
const MOST_KEPT_BYTES = 16 * 1024 * 1024;

/** A buffer with the view that word-wise copies need, since making a view costs more than a copy. */
export class Chunk {
  readonly bytes: Buffer;
  readonly view: DataView;
  /** How much of it its holder has filled. */
  length = 0;

  constructor(size: number) {
    this.bytes = Buffer.allocUnsafeSlow(size);
    this.view = new DataView(this.bytes.buffer);
  }
}

function bitsFor(size: number): number {
  return Math.max(32 - Math.clz32(size - 1), SMALLEST_BITS);
}

/** Reuses buffers, in sizes that are powers of two. Their contents are whatever was left in them. */
export class BufferPool {
  readonly #free: Chunk[][] = Array.from({ length: LARGEST_BITS + 1 }, () => []);
  #keptBytes = 0;

  take(size: number): Chunk {
    const bits = bitsFor(size);
    if (bits > LARGEST_BITS) return new Chunk(size);
    const chunk = this.#free[bits].pop();
    if (chunk === undefined) return new Chunk(1 << bits);
    this.#keptBytes -= 1 << bits;
    chunk.length = 0;
    return chunk;
  }

  give(chunk: Chunk): void {
    const size = chunk.bytes.length;
    if (size > 1 << LARGEST_BITS || this.#keptBytes + size > MOST_KEPT_BYTES) return;
    this.#keptBytes += size;
    this.#free[bitsFor(size)].push(chunk);
  }
}
