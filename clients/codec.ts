import { PermanentError } from './errors.ts';

/** Turns jobs into JSON and back, holding both directions to the queue's schema. */
export class Codec<Data> {
  readonly #findFault: (data: unknown) => string | undefined;

  private constructor(findFault: (data: unknown) => string | undefined) {
    this.#findFault = findFault;
  }

  static async create<Data>(schema: object | undefined): Promise<Codec<Data>> {
    if (!schema) return new Codec(() => undefined);
    // Loaded on demand: it is large, and compiles code, which a page's security policy may forbid.
    const ajv = new (await import('ajv')).default.Ajv();
    const validate = ajv.compile(schema);
    if ('$async' in validate) throw new TypeError('schema must not be $async');
    return new Codec((data) =>
      validate(data) ? undefined : ajv.errorsText(validate.errors, { dataVar: 'job' }),
    );
  }

  encode(data: Data): string {
    const text: string | undefined = JSON.stringify(data);
    if (text === undefined) throw new TypeError('A job must be a JSON value');
    // What workers will see is checked: a Date has become a string by then.
    this.#check(JSON.parse(text));
    return text;
  }

  decode(bytes: Uint8Array): Data {
    let data: unknown;
    try {
      data = JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
    } catch (cause) {
      throw new PermanentError('The job is not JSON', { cause });
    }
    this.#check(data);
    return data as Data;
  }

  #check(data: unknown): void {
    const fault = this.#findFault(data);
    if (fault) throw new PermanentError(`The job fails the schema: ${fault}`);
  }
}
