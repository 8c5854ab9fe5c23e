import { readFileSync } from 'node:fs';
import { dirname, isAbsolute, join } from 'node:path';
import { ConfigError, type Place, suggest } from './config-error.ts';
import { Scanner } from './scanner.ts';
import { Setting, type Value } from './setting.ts';

/** Bounds blocks, lists, includes and variables together, so that a cycle ends in an error. */
const DEEPEST_NESTING = 64;
const BCRYPT_HASH = /^\$2[abxy]?\$/;
const SECRET_KEY = /^(?:pass|password|token)$/i;

export type Environment = Readonly<Record<string, string | undefined>>;

/** Windows tools save UTF-16, or UTF-8 with a byte order mark. */
function decode(bytes: Buffer): string {
  const mark = bytes.length >= 2 ? bytes.readUInt16BE(0) : 0;
  return new TextDecoder(mark === 0xfffe ? 'utf-16le' : mark === 0xfeff ? 'utf-16be' : 'utf-8').decode(bytes);
}

function readText(file: string, place: Place): string {
  try {
    return decode(readFileSync(file));
  } catch (error) {
    throw new ConfigError(place, `cannot read the config file: ${(error as Error).message}`);
  }
}

/** The format of nats-server's config files, of which JSON is a part. */
class Parser {
  readonly #environment: Environment;
  /** The open blocks, outermost first, whose keys serve as variables. */
  readonly #scopes: Map<string, Setting>[] = [];
  #depth = 0;

  constructor(environment: Environment) {
    this.#environment = environment;
  }

  block(fill: () => void): Value {
    const scope = new Map<string, Setting>();
    this.#scopes.push(scope);
    fill();
    this.#scopes.pop();
    return { kind: 'map', entries: [...scope.values()] };
  }

  /** Adds the entries of a whole file to the innermost block. */
  file(scanner: Scanner): void {
    scanner.skipLines();
    this.#entries(scanner, scanner.accept('{') ? '}' : '');
    scanner.skipLines(',;');
    if (scanner.next !== '') scanner.fail('nothing may follow the "}" that closes the file');
  }

  #entries(scanner: Scanner, closer: '}' | ''): void {
    const opened = scanner.place;
    for (scanner.skipLines(',;'); scanner.next !== closer; scanner.skipLines(',;')) {
      if (scanner.next === '') scanner.fail('the "{" on this line is never closed', opened);
      this.#entry(scanner);
    }
    scanner.accept(closer);
  }

  #entry(scanner: Scanner): void {
    const { place } = scanner;
    const quotedKey = scanner.quoted();
    const key = quotedKey ?? (scanner.bareKey() || scanner.fail(`expected a key, not "${scanner.next}"`));
    scanner.skipBlanks();
    if (quotedKey === undefined && key.toLowerCase() === 'include') {
      this.#nested(scanner, () => this.#include(scanner));
      return;
    }
    const hasSeparator = scanner.accept(':=');
    scanner.skipLines();
    const isOnNextLine = scanner.place.line !== place.line;
    // Otherwise a key with no value would swallow the next line's key.
    if (scanner.next === '' || (isOnNextLine && !(hasSeparator ? '{["' : '{[').includes(scanner.next))) {
      scanner.fail(`"${key}" has no value`, place);
    }
    const value = this.#value(scanner, key);
    if (value) (this.#scopes.at(-1) as Map<string, Setting>).set(key, new Setting(key, value, place));
    scanner.skipBlanks();
    if (value?.kind === 'text' && !'\n,;}'.includes(scanner.next)) {
      scanner.fail(`more text follows the value of "${key}"; put a value with spaces in quotes`);
    }
  }

  #include(scanner: Scanner): void {
    const { place } = scanner;
    scanner.accept(':=');
    scanner.skipBlanks();
    const name = scanner.quoted() ?? (scanner.bareValue() || scanner.fail('"include" needs a file name'));
    const file = isAbsolute(name) ? name : join(dirname(place.source), name);
    this.file(new Scanner(readText(file, place), file));
  }

  /** Undefined for JSON's null, which leaves the key unset. */
  #value(scanner: Scanner, key: string): Value | undefined {
    if (scanner.accept('{'))
      return this.#nested(scanner, () => this.block(() => this.#entries(scanner, '}')));
    if (scanner.accept('[')) return this.#nested(scanner, () => this.#list(scanner, key));
    const quoted = scanner.quoted() ?? scanner.block();
    if (quoted !== undefined) return { kind: 'text', text: quoted };
    const text = scanner.bareValue() || scanner.fail(`"${key}" needs a value before "${scanner.next}"`);
    if (/^[“”‘’]/.test(text)) scanner.fail(`"${key}" has typographic quotes; use straight ones`);
    if (text.startsWith('$') && !BCRYPT_HASH.test(text)) return this.#variable(scanner, key, text.slice(1));
    return text === 'null' && scanner.isJson ? undefined : { kind: 'text', text };
  }

  #list(scanner: Scanner, key: string): Value {
    const opened = scanner.place;
    const items: Setting[] = [];
    for (scanner.skipLines(','); !scanner.accept(']'); scanner.skipLines(',')) {
      if (scanner.next === '' || scanner.next === '}')
        scanner.fail('the "[" on this line is never closed', opened);
      const { place } = scanner;
      const value = this.#value(scanner, key);
      if (value) items.push(new Setting(key, value, place));
    }
    return { kind: 'list', items };
  }

  #variable(scanner: Scanner, key: string, name: string): Value {
    const setting = this.#scopes.findLast((scope) => scope.has(name))?.get(name);
    if (setting) {
      setting.isVariable = true;
      return setting.value;
    }
    const text = Object.hasOwn(this.#environment, name) ? this.#environment[name] : undefined;
    if (text !== undefined) return this.#nested(scanner, () => this.#fromEnvironment(name, text));
    const known = this.#scopes.flatMap((scope) => [...scope.keys()]);
    const hint = suggest(name, known) || '; put text that starts with $ in quotes';
    // It may be a secret that starts with $ and lacks its quotes.
    const shown = SECRET_KEY.test(key) && !/^[A-Z_]+$/.test(name) ? `in "${key}"` : `"${name}"`;
    return scanner.fail(`the variable ${shown} is set neither above nor in the environment${hint}`);
  }

  /** Holds a list, a block, a string or another variable if it looks like one; else it is plain text. */
  #fromEnvironment(name: string, text: string): Value {
    if (!/^(?:\[.*\]|\{.*\}|".*"|'.*'|\$\w+)$/s.test(text.trim())) return { kind: 'text', text };
    return this.#value(new Scanner(text.trim(), `$${name}`), name) as Value;
  }

  #nested<Result>(scanner: Scanner, parse: () => Result): Result {
    if (++this.#depth > DEEPEST_NESTING) {
      scanner.fail(`nested more than ${DEEPEST_NESTING} deep; does a file or a variable refer to itself?`);
    }
    const result = parse();
    this.#depth--;
    return result;
  }
}

export function parseConfigText(text: string, file: string, environment: Environment): Setting {
  const parser = new Parser(environment);
  const value = parser.block(() => parser.file(new Scanner(text, file)));
  return new Setting('', value, { source: file, line: 1 });
}

export function parseConfigFile(file: string, environment: Environment): Setting {
  return parseConfigText(readText(file, { source: file }), file, environment);
}
