const ZERO = 0x30;

export const BODY_BYTES = 128;

/** Gives the next operations to send, encoded, in one buffer. */
export type Frames = (count: number) => Buffer;

/** What a run of `#` holds in the operation with this index. */
export type Field = (index: number) => number;

export interface Publish {
  subject: string;
  reply?: string;
  headers?: string[];
  /** The start of the body, which is padded to `bodyBytes`. */
  body?: string;
  bodyBytes?: number;
}

export const serial: Field = (index) => index;

/** Filler with the size before it: how a publish without headers ends. */
export function publishTail(bodyBytes: number): string {
  return ` ${bodyBytes}\r\n${'x'.repeat(bodyBytes)}\r\n`;
}

export function publishText({
  subject,
  reply,
  headers = [],
  body = '',
  bodyBytes = BODY_BYTES,
}: Publish): string {
  const block = headers.length > 0 ? ['NATS/1.0', ...headers, '', ''].join('\r\n') : '';
  const payload = block + body.padEnd(bodyBytes, 'x');
  const words = [block ? 'HPUB' : 'PUB', subject, reply, block.length, `${payload.length}`];
  return `${words.filter(Boolean).join(' ')}\r\n${payload}\r\n`;
}

/**
 * Copies of a template, in which each run of `#` takes the zero-padded value of its field, or the
 * operation's index if the fields run out. Fixed widths make a batch one fill and a few digits each.
 */
export function numbered(template: string, fields: Field[] = []): Frames {
  const bytes = Buffer.from(template.replaceAll('#', '0'));
  const slots = [...template.matchAll(/#+/g)].map((match, position) => ({
    lastDigit: match.index + match[0].length - 1,
    limit: 10 ** match[0].length,
    field: fields[position] ?? serial,
  }));
  let first = 0;
  return (count) => {
    const batch = Buffer.allocUnsafe(count * bytes.length).fill(bytes);
    for (const { lastDigit, limit, field } of slots) {
      for (let index = 0; index < count; index++) {
        let value = field(first + index);
        if (value >= limit) throw new Error(`${value} does not fit its field in ${template.split('\r')[0]}`);
        for (let at = index * bytes.length + lastDigit; value > 0; at--) {
          batch[at] = ZERO + (value % 10);
          value = (value / 10) | 0;
        }
      }
    }
    first += count;
    return batch;
  };
}

/** Goes round operations of equal size that were encoded beforehand, with no work at all per operation. */
export function cycle(encoded: Buffer, period: number, largestCount: number): Frames {
  const size = encoded.length / period;
  const ring = Buffer.alloc((period + largestCount) * size, encoded);
  let next = 0;
  return (count) => {
    const batch = ring.subarray(next * size, (next + count) * size);
    next = (next + count) % period;
    return batch;
  };
}
