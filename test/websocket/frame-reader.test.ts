import fc from 'fast-check';
import { expect, it } from 'vitest';
import { FrameReader } from '../../src/transports/frame-reader.ts';

function frame(firstByte, payload, mask = [1, 2, 3, 4]) {
  const { length } = payload;
  const size =
    length < 126
      ? [length]
      : length < 65_536
        ? [126, length >> 8, length]
        : [127, 0, 0, 0, 0, 0, length >> 16, length >> 8, length];
  const masked = Buffer.from(payload).map((byte, at) => byte ^ mask[at % 4]);
  return Buffer.concat([Buffer.from([firstByte, size[0] | 0x80, ...size.slice(1), ...mask]), masked]);
}

function read(bytes, cuts = []) {
  const seen = { data: [], other: [], violations: 0 };
  const sink = {
    onData: (data, end) => seen.data.push(Buffer.from(data.subarray(0, end))),
    onOther: (other) => seen.other.push(Buffer.from(other)),
    onViolation: () => seen.violations++,
  };
  const reader = new FrameReader(sink, 100_000);
  let at = 0;
  for (const count of [...cuts, bytes.length]) {
    reader.read(Buffer.from(bytes.subarray(at, at + count)));
    at += count;
  }
  return { data: Buffer.concat(seen.data), other: Buffer.concat(seen.other), violations: seen.violations };
}

it('joins data frames and passes pings on, wherever the reads end', () => {
  const piece = fc.record({
    payload: fc.uint8Array({ maxLength: 300, size: 'max' }),
    mask: fc.array(fc.nat(255), { minLength: 4, maxLength: 4 }),
    isFinal: fc.boolean(),
    hasPing: fc.boolean(),
  });
  const ping = frame(0x89, Buffer.from('ping'));
  const property = fc.property(fc.array(piece), fc.array(fc.nat(40), { size: 'large' }), (pieces, cuts) => {
    const frames = pieces.flatMap(({ payload, mask, isFinal, hasPing }, index) => [
      frame((isFinal ? 0x80 : 0) | (index === 0 || pieces[index - 1].isFinal ? 2 : 0), payload, mask),
      ...(hasPing ? [ping] : []),
    ]);
    const { data, other, violations } = read(Buffer.concat(frames), cuts);
    expect(data.toString('hex')).toBe(Buffer.concat(pieces.map(({ payload }) => payload)).toString('hex'));
    expect([other.length, violations]).toEqual([
      pieces.filter(({ hasPing }) => hasPing).length * ping.length,
      0,
    ]);
  });
  fc.assert(property, { seed: 1 });
});

it('reads a frame with a 64-bit length', () => {
  expect(read(frame(0x82, Buffer.alloc(70_000, 7)), [9, 1000]).data.equals(Buffer.alloc(70_000, 7))).toBe(
    true,
  );
});

it.each([
  ['a stray continuation', frame(0x80, [1])],
  ['a new message inside another', Buffer.concat([frame(0x02, []), frame(0x82, [1])])],
  ['a message over the limit', frame(0x82, Buffer.alloc(100_001))],
])('refuses %s, after what came before it', (_name, bad) => {
  expect(read(Buffer.concat([frame(0x82, [9]), bad, frame(0x82, [8])]), [20])).toMatchObject({
    data: Buffer.of(9),
    violations: 1,
  });
});

it.each([
  ['a close', frame(0x88, [])],
  ['an unmasked frame', Buffer.of(0x82, 1, 5)],
  ['a reserved bit', frame(0xc2, [1])],
])('leaves %s and all after it to the library', (_name, odd) => {
  const rest = Buffer.concat([odd, frame(0x82, [8])]);
  expect(read(Buffer.concat([frame(0x82, [9]), rest]), [8])).toEqual({
    data: Buffer.of(9),
    other: rest,
    violations: 0,
  });
});
