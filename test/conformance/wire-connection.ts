import { connect } from 'node:net';
import { describeMessage } from '../support/received-message.ts';

const PATIENCE_MS = 20_000;

/** A socket whose input is read as latin1 text, one character a byte. */
export class WireConnection {
  unread = '';
  isClosed = false;
  /** Received and not yet claimed, by the subject that was subscribed to. */
  inboxes = new Map();
  #socket;
  #answersPings;
  #wake = () => {};

  constructor(port, answersPings) {
    this.#answersPings = answersPings;
    this.#socket = connect({ port, host: '127.0.0.1', noDelay: true }).setEncoding('latin1');
    this.#socket.on('data', (text) => {
      this.unread += text;
      this.#wake();
    });
    // A reset shows as the close that follows it.
    this.#socket.on('error', () => {});
    this.#socket.on('close', () => {
      this.isClosed = true;
      this.#wake();
    });
  }

  write(bytes) {
    return new Promise((resolve) => this.#socket.write(bytes, resolve));
  }

  close() {
    this.#socket.destroy();
  }

  /** Waits until `look` returns something, and returns that. */
  async until(look, what) {
    const deadline = Date.now() + PATIENCE_MS;
    for (;;) {
      this.#answerPings();
      const found = look();
      if (found) return found;
      if (this.isClosed || Date.now() >= deadline) {
        const cause = this.isClosed ? 'closed' : 'timed out';
        throw new Error(`${cause} waiting for ${what}; unread: ${JSON.stringify(this.unread.slice(0, 300))}`);
      }
      await new Promise((resolve) => {
        const timer = setTimeout(resolve, deadline - Date.now());
        this.#wake = () => resolve(clearTimeout(timer));
      });
    }
  }

  take(length) {
    const taken = this.unread.slice(0, length);
    this.unread = this.unread.slice(length);
    return taken;
  }

  /** Consumes the start of the input if it matches. */
  takeMatch(source) {
    const match = new RegExp(`^(?:${source})`).exec(this.unread);
    if (match) this.take(match[0].length);
    return match;
  }

  subscribe(subject) {
    if (this.inboxes.has(subject)) return;
    this.write(`SUB ${subject} ${this.inboxes.size}\r\n`);
    this.inboxes.set(subject, []);
  }

  publish(subject, reply, payload, headers) {
    const lines = Object.entries(headers ?? {}).map(([name, value]) => `${name}: ${value}\r\n`);
    const block = headers ? `NATS/1.0\r\n${lines.join('')}\r\n` : '';
    const sizes = headers ? `${block.length} ${block.length + payload.length}` : payload.length;
    const line = `${headers ? 'HPUB' : 'PUB'} ${subject} ${reply} ${sizes}\r\n`;
    this.write(Buffer.concat([Buffer.from(line + block), payload, Buffer.from('\r\n')]));
  }

  /** Moves every complete message from the input to its inbox. */
  sortMessages() {
    for (;;) {
      this.#answerPings();
      const line = /^(H?MSG) (.*)\r\n/.exec(this.unread);
      if (!line) return;
      const [subject, id, ...rest] = line[2].split(' ');
      const size = Number(rest.pop());
      const headerSize = line[1] === 'HMSG' ? Number(rest.pop()) : 0;
      if (this.unread.length < line[0].length + size + 2) return;
      const bytes = Buffer.from(this.take(line[0].length + size + 2).slice(line[0].length, -2), 'latin1');
      const message = describeMessage(
        subject,
        rest[0],
        bytes.subarray(0, headerSize),
        bytes.subarray(headerSize),
      );
      [...this.inboxes.values()][Number(id)].push(message);
    }
  }

  nextMessage(inbox) {
    return this.until(() => {
      this.sortMessages();
      return this.inboxes.get(inbox).shift();
    }, `a message on ${inbox}`);
  }

  #answerPings() {
    while (this.#answersPings && this.takeMatch('PING\r\n')) this.write('PONG\r\n');
  }
}
