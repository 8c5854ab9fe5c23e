import type { Random } from '../support/random.ts';
import { isValidFilter, subjectMatches } from './subjects.ts';

/** Makes one or more tokens of the destination from the tokens of a subject. */
type Part = (tokens: readonly string[]) => string;

const CALL = /^\{\{\s*([a-z]+)\s*\((.*)\)\s*\}\}$/i;
const LARGEST_ARGUMENT = 2 ** 31 - 1;

function slices(token: string, firstSize: number, size: number): string {
  const pieces = [token.slice(0, firstSize)];
  for (let at = firstSize; at < token.length; at += size) pieces.push(token.slice(at, at + size));
  return pieces.join('.');
}

/** Functions of a token and a size that falls inside it. Any other size leaves the token whole. */
const CUTS = new Map<string, (token: string, size: number) => string>([
  ['splitfromleft', (token, size) => slices(token, size, token.length)],
  ['splitfromright', (token, size) => slices(token, token.length - size, size)],
  ['slicefromleft', (token, size) => slices(token, size, size)],
  ['slicefromright', (token, size) => slices(token, token.length % size || size, size)],
  ['left', (token, size) => token.slice(0, size)],
  ['right', (token, size) => token.slice(-size)],
]);

/** FNV-1a, so that a key lands in the partition that other NATS software computes for it. */
function partitionOf(key: string, count: number): string {
  let hash = 0x811c9dc5;
  for (const byte of Buffer.from(key)) hash = Math.imul(hash ^ byte, 0x01000193);
  return String(count === 0 ? 0 : (hash >>> 0) % count);
}

function wholeNumber(text: string | undefined, token: string): number {
  if (text !== undefined && /^\d+$/.test(text) && Number(text) <= LARGEST_ARGUMENT) return Number(text);
  throw new Error(
    `invalid mapping destination: function argument is invalid or in the wrong format in ${token}`,
  );
}

function compilePart(token: string, wildcardPositions: readonly number[], random: Random): Part {
  const call = CALL.exec(token.replace(/^\$(\d+)$/, '{{wildcard($1)}}'));
  if (!call && !/\{\{.*\}\}/s.test(token)) return () => token;
  const name = call?.[1].toLowerCase() ?? '';
  const texts = call?.[2].split(',').map((text) => text.trim()) ?? [];
  const expectCount = (count: number): void => {
    if (texts.length === count) return;
    const problem = texts.length < count ? 'not enough' : 'too many';
    throw new Error(`invalid mapping destination: ${problem} arguments passed to the function in ${token}`);
  };
  const positionOf = (text: string): number => {
    const position = wildcardPositions[wholeNumber(text, token) - 1];
    if (position !== undefined) return position;
    throw new Error(`invalid mapping destination: wildcard index out of range in ${token}`);
  };

  if (name === 'partition') {
    const count = wholeNumber(texts[0], token);
    const positions = texts.slice(1).map(positionOf);
    if (positions.length === 0) return (tokens) => partitionOf(tokens.join('.'), count);
    return (tokens) => partitionOf(positions.map((position) => tokens[position]).join(''), count);
  }
  if (name === 'random') {
    expectCount(1);
    const count = wholeNumber(texts[0], token);
    return () => String(Math.floor(random() * count));
  }
  const cut = CUTS.get(name);
  if (!cut && name !== 'wildcard' && name !== 'split') {
    throw new Error(`invalid mapping destination: unknown function in ${token}`);
  }
  expectCount(name === 'wildcard' ? 1 : 2);
  const at = positionOf(texts[0]);
  if (cut) {
    const size = wholeNumber(texts[1], token);
    return (tokens) => (size > 0 && size < tokens[at].length ? cut(tokens[at], size) : tokens[at]);
  }
  if (name === 'wildcard') return (tokens) => tokens[at];
  if (/\s/.test(texts[1])) throw new Error(`invalid mapping destination: invalid delimiter in ${token}`);
  return (tokens) => tokens[at].split(texts[1]).filter(Boolean).join('.');
}

/** Rewrites subjects that match a filter, with `$1` and the `{{function()}}` forms of NATS mappings. */
export class SubjectTransform {
  readonly source: string;
  /** A filter that covers every result. */
  readonly destinationFilter: string;
  readonly #parts: Part[];

  /** Throws an `Error` that says what is wrong. An empty source means `>`. */
  constructor(source: string, destination: string, random: Random) {
    this.source = source || '>';
    const from = this.source.split('.');
    const to = destination.split('.');
    if (!isValidFilter(this.source)) throw new Error(`invalid mapping source: ${source}`);
    const isWellFormed = isValidFilter(destination.replace(/\{\{[^.]*\}\}/g, 'call')) && !to.includes('*');
    if (!isWellFormed || (from.at(-1) === '>') !== (to.at(-1) === '>')) {
      throw new Error(`invalid mapping destination: invalid subject ${destination} for ${this.source}`);
    }
    const wildcardPositions = [...from.keys()].filter((position) => from[position] === '*');
    this.#parts = to.map((token) =>
      token === '>'
        ? (tokens) => tokens.slice(from.length - 1).join('.')
        : compilePart(token, wildcardPositions, random),
    );
    this.destinationFilter = to
      .map((token) => (/^\{\{\s*s[pl]/i.test(token) ? '>' : token.replace(/^(\$\d+|\{\{.*)$/, '*')))
      .join('.')
      .replace(/(^|\.)>\..*/, '$1>');
  }

  /** Undefined if the subject does not match the source. */
  apply(subject: string): string | undefined {
    if (!subjectMatches(this.source, subject)) return undefined;
    const tokens = subject.split('.');
    return this.#parts.map((part) => part(tokens)).join('.');
  }
}
