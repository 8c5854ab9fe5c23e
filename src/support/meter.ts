/** Counts bytes against a limit, and against those of the meters above it. */
export class Meter {
  usedBytes = 0;
  limitBytes: number;
  readonly parent: Meter | undefined;

  constructor(limitBytes = Number.POSITIVE_INFINITY, parent?: Meter) {
    this.limitBytes = limitBytes;
    this.parent = parent;
  }

  add(bytes: number): void {
    this.usedBytes += bytes;
    this.parent?.add(bytes);
  }

  /** The first meter, from this one up, that these bytes would overfill. */
  overfilledBy(bytes: number): Meter | undefined {
    return this.usedBytes + bytes > this.limitBytes ? this : this.parent?.overfilledBy(bytes);
  }
}
