import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { jetstream, jetstreamManager } from '@nats-io/jetstream';

export async function clientsOf(server) {
  const connection = await server.connect();
  return { connection, js: jetstream(connection), manager: await jetstreamManager(connection) };
}

/** The body of each stored message by sequence, or the error that reading it gave. */
export async function readAll(manager, stream: string): Promise<Map<number, string | Error>> {
  const { first_seq, last_seq } = (await manager.streams.info(stream)).state;
  const found = new Map();
  for (let start = Math.max(first_seq, 1); start <= last_seq; start += 500) {
    const sequences = Array.from(
      { length: Math.min(500, last_seq - start + 1) },
      (_, index) => start + index,
    );
    const read = (seq) =>
      manager.streams.getMessage(stream, { seq }).then(
        (message) => message?.string(),
        (error) => error,
      );
    for (const [index, body] of (await Promise.all(sequences.map(read))).entries()) {
      if (body !== undefined) found.set(sequences[index], body);
    }
  }
  return found;
}

/** Changes the first of a store's files with this prefix that holds the text. Gives its path. */
export function damageFile(
  directory: string,
  prefix: string,
  text: string,
  change: (bytes: Buffer, at: number) => void,
) {
  for (const name of readdirSync(directory).filter((name) => name.startsWith(prefix))) {
    const path = join(directory, name);
    const bytes = readFileSync(path);
    const at = bytes.indexOf(text);
    if (at < 0) continue;
    change(bytes, at);
    writeFileSync(path, bytes);
    return path;
  }
  throw new Error(`no ${prefix} file holds ${text}`);
}

export function flipBit(bytes: Buffer, at: number) {
  bytes[at + 2] ^= 0x10;
}
