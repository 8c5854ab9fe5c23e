import { once } from 'node:events';
import { connect } from 'node:net';
import { onTestFinished } from 'vitest';

/** Text that arrives over time, and can be waited for. */
export class Transcript {
  text = '';
  isEnded = false;
  #offset = 0;
  #waiters = new Set<() => void>();

  append(text) {
    this.text += text;
    for (const check of this.#waiters) check();
  }

  end() {
    this.isEnded = true;
    this.append('');
  }

  /** Resolves with what came since the last read, through the first match. Rejects if it ends first. */
  read(pattern: string | RegExp): Promise<string> {
    return this.#until(pattern, () => {
      const unread = this.text.slice(this.#offset);
      const match = typeof pattern === 'string' ? pattern : pattern.exec(unread)?.[0];
      if (match === undefined || !unread.includes(match)) return undefined;
      const taken = unread.slice(0, unread.indexOf(match) + match.length);
      this.#offset += taken.length;
      return taken;
    });
  }

  /** Resolves with all that was not read, once it has ended. */
  rest(): Promise<string> {
    return this.#until('the end', () => (this.isEnded ? this.text.slice(this.#offset) : undefined));
  }

  #until(wanted, find): Promise<string> {
    return new Promise((resolve, reject) => {
      const check = () => {
        const found = find();
        if (found === undefined && !this.isEnded) return;
        this.#waiters.delete(check);
        if (found !== undefined) resolve(found);
        else reject(new Error(`ended before ${wanted}, after:\n${this.text.slice(-4000)}`));
      };
      this.#waiters.add(check);
      check();
    });
  }
}

/** Wraps a socket, TLS or not. Bytes are read as Latin-1, so that lengths stay those on the wire. */
export function rawClientOn(socket) {
  const input = new Transcript();
  socket.on('data', (bytes) => input.append(bytes.toString('latin1')));
  socket.on('error', () => {});
  socket.on('close', () => input.end());
  onTestFinished(() => void socket.destroy());
  return {
    socket,
    send: (bytes: string | Buffer) => void socket.write(bytes),
    read: (pattern: string | RegExp) => input.read(pattern),
    /** Resolves with all that was not read, once the server has closed the connection. */
    closed: () => input.rest(),
    readInfo: async () => JSON.parse((await input.read(/INFO .*\r\n/)).replace(/^.*?INFO /s, '')),
    /** Resolves with all that came before the answer to a PING. */
    async flush() {
      socket.write('PING\r\n');
      return (await input.read('PONG\r\n')).slice(0, -6);
    },
  };
}

/** A TCP connection on which nothing has been said. */
export async function openRaw(port: number) {
  const socket = connect({ host: '127.0.0.1', port, noDelay: true });
  const client = rawClientOn(socket);
  await once(socket, 'connect');
  return client;
}

/** A TCP connection that has logged in, with these fields in its CONNECT. */
export async function connectRaw(port: number, fields = {}) {
  const client = await openRaw(port);
  const info = await client.readInfo();
  client.send(`CONNECT ${JSON.stringify({ verbose: false, headers: true, protocol: 1, ...fields })}\r\n`);
  // The first PONG is followed by a second INFO.
  await client.flush();
  await client.flush();
  return { ...client, info };
}
