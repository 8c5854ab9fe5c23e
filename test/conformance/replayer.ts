import { setTimeout as sleep } from 'node:timers/promises';
import { expect, vi } from 'vitest';
import { bodyOf, bytesOf, expectSubset } from './case-format.ts';
import { WireConnection } from './wire-connection.ts';

const CONNECT_DEFAULTS = { verbose: false, pedantic: false, headers: true, no_responders: true };

/** Plays one case against a server that has `port` and `restart(how)`. A method for each kind of step. */
export class Replayer {
  #server;
  #connections = new Map();
  /** The latest ack subject, by inbox and stream sequence. */
  #ackSubjects = new Map();
  #clockStartMs = 0;

  constructor(server) {
    this.#server = server;
  }

  async play(steps) {
    try {
      for (const [index, step] of steps.entries()) {
        const [kind] = Object.keys(step);
        await this[kind](step[kind], step).catch((error) => {
          error.message = `step ${index + 1}, ${JSON.stringify(step).slice(0, 200)}: ${error.message}`;
          throw error;
        });
      }
    } finally {
      this.#closeAll();
    }
  }

  async open(name, { connect = {}, info = {}, pong = true } = {}) {
    const connection = new WireConnection(this.#server.port, pong);
    this.#connections.set(name, connection);
    const greeting = await connection.until(() => connection.takeMatch('INFO (.*)\r\n'), 'INFO');
    expectSubset(JSON.parse(greeting[1]), info);
    if (!connect) return;
    connection.write(`CONNECT ${JSON.stringify({ ...CONNECT_DEFAULTS, ...connect })}\r\n`);
    await this.quiet(name);
  }

  async close(name) {
    this.#connections.get(name).close();
  }

  async send(written, { on, split }) {
    const connection = await this.#connection(on);
    const bytes = bytesOf(written);
    if (!split) return connection.write(bytes);
    for (const byte of bytes) {
      await connection.write(Buffer.of(byte));
      await sleep(1);
    }
  }

  async expect(written, { on }) {
    const connection = await this.#connection(on);
    const wanted = bytesOf(written).toString('latin1');
    const isDecided = () =>
      connection.unread.length >= wanted.length || !wanted.startsWith(connection.unread);
    await connection.until(isDecided, JSON.stringify(wanted.slice(0, 100)));
    expect(connection.take(wanted.length)).toBe(wanted);
  }

  /** Several patterns may match in any order. */
  async match(patterns, { on }) {
    const connection = await this.#connection(on);
    const missing = new Set([patterns].flat());
    while (missing.size > 0) {
      const look = () => [...missing].find((pattern) => connection.takeMatch(pattern));
      missing.delete(await connection.until(look, JSON.stringify([...missing])));
    }
  }

  /** Nothing arrives before the answer to a PING. */
  async quiet(on) {
    await this.send('PING\r\n', { on });
    await this.expect('PONG\r\n', { on });
  }

  async closed(name, { mayErr }) {
    const connection = this.#connections.get(name);
    await connection.until(() => connection.isClosed, 'the connection to close');
    expect(connection.unread).toMatch(mayErr ? /^(-ERR .*\r\n)?$/ : /^$/);
  }

  async request(subject, step) {
    const attempt = async () => {
      const reply = await this.#ask(subject, step);
      if (step.reply) return expectSubset(reply, step.reply, 'reply');
      expect(reply.status).toBeUndefined();
      const json = JSON.parse(reply.data);
      expect(json.error && [json.error.code, json.error.err_code], reply.data).toEqual(step.error);
      expectSubset(json, step.json ?? {}, 'json');
    };
    await (step.poll ? vi.waitFor(attempt, { timeout: 10_000, interval: 25 }) : attempt());
  }

  async store(lines) {
    for (const line of lines) {
      const [subject, body] = line.split(' ');
      await this.request(subject, { body });
    }
  }

  async subscribe(subject, { on }) {
    (await this.#connection(on)).subscribe(subject);
  }

  async pull(consumer, { on, body, inbox = 'inbox' }) {
    const connection = await this.#connection(on);
    connection.subscribe(inbox);
    connection.publish(`$JS.API.CONSUMER.MSG.NEXT.${consumer}`, inbox, bodyOf(body));
  }

  async receive(patterns, { on, inbox = 'inbox', notBefore = 0 }) {
    const connection = await this.#connection(on);
    for (const [index, pattern] of patterns.entries()) {
      const message = await connection.nextMessage(inbox);
      expect(performance.now() - this.#clockStartMs).toBeGreaterThanOrEqual(notBefore);
      expectSubset(message, pattern, `${JSON.stringify(message)} as message ${index + 1}`);
      if (message.seq) this.#ackSubjects.set(`${inbox} ${message.seq}`, message.reply);
    }
  }

  async nothing(waitMs, { on, inbox = 'inbox' }) {
    const connection = await this.#connection(on);
    await sleep(waitMs);
    connection.sortMessages();
    expect(connection.inboxes.get(inbox)).toEqual([]);
  }

  ack(sequence, step) {
    return this.#answer(sequence, step, step.body ?? '+ACK');
  }

  nak(sequence, step) {
    return this.#answer(sequence, step, step.delay ? `-NAK {"delay":${step.delay}}` : '-NAK');
  }

  term(sequence, step) {
    return this.#answer(sequence, step, step.reason ? `+TERM ${step.reason}` : '+TERM');
  }

  progress(sequence, step) {
    return this.#answer(sequence, step, '+WPI');
  }

  async clock() {
    this.#clockStartMs = performance.now();
  }

  sleep(waitMs) {
    return sleep(waitMs);
  }

  async restart(how) {
    await this.#server.restart(how);
    this.#closeAll();
  }

  async #connection(name = 'a') {
    if (!this.#connections.has(name)) await this.open(name);
    return this.#connections.get(name);
  }

  async #ask(subject, { on, body, headers }) {
    const connection = await this.#connection(on);
    connection.subscribe('replies');
    connection.publish(subject, 'replies', bodyOf(body), headers);
    return connection.nextMessage('replies');
  }

  async #answer(sequence, { on, inbox = 'inbox' }, body) {
    const confirmation = await this.#ask(this.#ackSubjects.get(`${inbox} ${sequence}`), { on, body });
    expectSubset(confirmation, { status: null, data: '' });
  }

  #closeAll() {
    for (const connection of this.#connections.values()) connection.close();
    this.#connections.clear();
  }
}
