import { NO_BYTES } from '../support/bytes.ts';

export type Header = readonly [name: string, value: string];

/** The headers of a block, in order. For paths that are not taken by every message. */
export function parseHeaders(block: Buffer): Header[] {
  const headers: Header[] = [];
  for (const line of block.toString().split('\r\n').slice(1)) {
    const colon = line.indexOf(':');
    if (colon > 0) headers.push([line.slice(0, colon), line.slice(colon + 1).replace(/^[ \t]+/, '')]);
  }
  return headers;
}

/** The first value under exactly this name. */
export function headerValue(headers: readonly Header[], name: string): string | undefined {
  return headers.find((header) => header[0] === name)?.[1];
}

function linesOf(headers: readonly Header[]): string {
  // A line break in a value would let it forge further headers.
  return headers.map(([name, value]) => `${name}: ${value.replace(/[\r\n]/g, ' ')}\r\n`).join('');
}

/** A block that starts with a status such as `404 No Messages`. */
export function encodeStatus(status: string, headers: readonly Header[] = []): Buffer {
  return Buffer.from(`NATS/1.0 ${status}\r\n${linesOf(headers)}\r\n`);
}

/** Drops and adds headers, and leaves the bytes of the others alone. Empty if none remains. */
export function editHeaders(
  block: Buffer,
  drops: (name: string) => boolean,
  added: readonly Header[] = [],
): Buffer {
  const [first, ...lines] = block.toString('latin1').split('\r\n');
  const opening = first.startsWith('NATS/1.0') ? first : 'NATS/1.0';
  const kept = lines.filter((line) => line !== '' && !drops(line.split(':', 1)[0]));
  if (kept.length + added.length === 0 && opening === 'NATS/1.0') return NO_BYTES;
  const keptBytes = Buffer.from([opening, ...kept, ''].join('\r\n'), 'latin1');
  return Buffer.concat([keptBytes, Buffer.from(`${linesOf(added)}\r\n`)]);
}

export function addHeaders(block: Buffer, added: readonly Header[]): Buffer {
  return editHeaders(block, () => false, added);
}
