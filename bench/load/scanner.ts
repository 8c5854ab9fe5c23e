const LINE_FEED = 0x0a;
const SPACE = 0x20;
const ZERO = 0x30;
const NINE = 0x39;
const LETTER_H = 0x48;
const LETTER_M = 0x4d;
const FIRST_BUFFER_BYTES = 2048;
const FULL_BUFFER_BYTES = 1024 * 1024;

/**
 * Walks a server's output in the buffer that it was read into. It allocates nothing per message and
 * skips bodies unread, so that receiving costs far less than sending did.
 */
export class Scanner {
  /** Starts small, since most connections are idle or nearly so, and grows when a read fills it. */
  bytes = Buffer.allocUnsafe(FIRST_BUFFER_BYTES);
  messageCount = 0;
  /** The fields below describe the current message, during this call only. */
  onMessage: ((message: Scanner) => void) | undefined;
  /** Headers, if there are any, count as body. */
  bodyStart = 0;
  bodyEnd = 0;
  replyStart = 0;
  replyEnd = 0;
  #lineStart = 0;
  #sizeStart = 0;
  #filled = 0;
  readonly #onLine: (line: string) => void;

  constructor(onLine: (line: string) => void) {
    this.#onLine = onLine;
  }

  /** Where the next read goes. */
  space(): Buffer {
    return this.#filled === 0 ? this.bytes : this.bytes.subarray(this.#filled);
  }

  /** For transports that cannot read into `space()`. */
  copyIn(chunk: Buffer): void {
    for (let offset = 0; offset < chunk.length; ) {
      const copied = chunk.copy(this.bytes, this.#filled, offset);
      offset += copied;
      this.scan(copied);
    }
  }

  scan(newBytes: number): void {
    const { bytes } = this;
    const end = this.#filled + newBytes;
    const consumed = this.#scanWholeOperations(end);
    if (end === bytes.length && (end < FULL_BUFFER_BYTES || consumed === 0)) {
      this.bytes = Buffer.allocUnsafe(end * 2);
    }
    this.#filled = consumed === end ? 0 : bytes.copy(this.bytes, 0, consumed, end);
  }

  /** Sets `replyStart` and `replyEnd`. Returns false if there is no reply subject. */
  findReply(): boolean {
    let end = this.#sizeStart - 1;
    if (this.bytes[this.#lineStart] === LETTER_H) end = this.#wordStart(end) - 1;
    this.replyStart = this.#wordStart(end);
    this.replyEnd = end;
    const first = this.bytes[this.replyStart];
    return this.replyStart < end && (first < ZERO || first > NINE);
  }

  subject(): string {
    return this.bytes.toString('utf8', this.#lineStart, this.#sizeStart).split(' ')[1];
  }

  body(): string {
    return this.bytes.toString('utf8', this.bodyStart, this.bodyEnd);
  }

  #wordStart(end: number): number {
    let start = end;
    while (this.bytes[start - 1] !== SPACE) start--;
    return start;
  }

  #scanWholeOperations(end: number): number {
    const { bytes } = this;
    let start = 0;
    while (start < end) {
      let lineFeed = start;
      while (lineFeed < end && bytes[lineFeed] !== LINE_FEED) lineFeed++;
      if (lineFeed === end) break;
      if (bytes[start] !== LETTER_M && bytes[start] !== LETTER_H) {
        this.#onLine(bytes.toString('utf8', start, lineFeed - 1));
        start = lineFeed + 1;
        continue;
      }
      let size = 0;
      let digit = lineFeed - 2;
      for (let weight = 1; bytes[digit] > SPACE; weight *= 10) size += (bytes[digit--] - ZERO) * weight;
      const next = lineFeed + size + 3;
      if (next > end) break;
      if (bytes[next - 1] !== LINE_FEED) throw new Error('a message does not end where its size says');
      this.messageCount++;
      if (this.onMessage) {
        this.#lineStart = start;
        this.#sizeStart = digit + 1;
        this.bodyStart = lineFeed + 1;
        this.bodyEnd = next - 2;
        this.onMessage(this);
      }
      start = next;
    }
    return start;
  }
}
