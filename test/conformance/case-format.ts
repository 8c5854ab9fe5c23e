import { readFileSync } from 'node:fs';
import { expect } from 'vitest';

/** A list of { name, config?, steps }. The first key of a step names what it does. */
export function loadCases(file) {
  return JSON.parse(readFileSync(new URL(file, import.meta.url), 'utf8'));
}

/** Bytes are written as text, { hex }, { repeat, times }, or a list of those. */
export function bytesOf(written) {
  if (typeof written === 'string') return Buffer.from(written);
  if (Array.isArray(written)) return Buffer.concat(written.map(bytesOf));
  return written.hex ? Buffer.from(written.hex, 'hex') : Buffer.from(written.repeat.repeat(written.times));
}

/** A body is bytes, or else an object to send as JSON. */
export function bodyOf(written = '') {
  return bytesOf(typeof written === 'string' || 'repeat' in written ? written : JSON.stringify(written));
}

/** Keys that the pattern does not name are free. In it, null means absent and { $regex } matches text. */
export function expectSubset(actual, pattern, path = 'value') {
  if (pattern === null) return expect(actual, path).toBeUndefined();
  if (typeof pattern !== 'object') return expect(actual, path).toBe(pattern);
  if ('$regex' in pattern) return expect(actual, path).toMatch(new RegExp(pattern.$regex));
  expect(actual, path).toBeDefined();
  if (Array.isArray(pattern)) expect(actual, path).toHaveLength(pattern.length);
  for (const [key, part] of Object.entries(pattern)) expectSubset(actual[key], part, `${path}.${key}`);
}
