import type { Client, QueryResult, QueryResultRow } from 'pg';
import type { Log } from '../../support/log.ts';

/** Something that takes an operator to mend. */
export class JournalRefusal extends Error {}

/** Something that trying again should mend. */
export class JournalOutage extends Error {
  /** PostgreSQL's, or the system's. */
  readonly code: string;

  constructor(message: string, code = '') {
    super(message);
    this.code = code;
  }
}

const CONNECT_TIMEOUT_MS = 2000;
/** A wrong login, a missing database, or a lack of privileges. */
const REFUSING_CODES = /^(28|3D|3F|42501)/;

export interface DatabaseOptions {
  url: string;
  /** Shown to PostgreSQL as the application's name. */
  nodeName: string;
  log: Log;
}

/** One connection to PostgreSQL, made when needed and dropped at any error. No error that it throws holds the URL. */
export class Database {
  readonly #options: DatabaseOptions;
  readonly #timeoutMs: number;
  #client: Client | undefined;
  #connecting: Promise<Client> | undefined;
  #isClosed = false;

  constructor(options: DatabaseOptions, timeoutMs: number) {
    this.#options = options;
    this.#timeoutMs = timeoutMs;
  }

  /** A named statement is planned once. */
  async query<Row extends QueryResultRow>(
    text: string,
    values?: unknown[],
    name?: string,
  ): Promise<QueryResult<Row>> {
    this.#connecting ??= this.#connect();
    const connecting = this.#connecting;
    try {
      return await (await connecting).query<Row>({ text, values, name });
    } catch (error) {
      if (this.#connecting === connecting) this.#drop();
      const { code = '', message } = error as { code?: string; message: string };
      if (REFUSING_CODES.test(code)) throw new JournalRefusal(`PostgreSQL refuses: ${message}`);
      throw error instanceof JournalRefusal ? error : new JournalOutage(message || code, code);
    }
  }

  /** An error drops the connection, which rolls back. */
  async transaction<Result>(mode: string, work: () => Promise<Result>): Promise<Result> {
    await this.query(`BEGIN ${mode}`);
    try {
      const result = await work();
      await this.query('COMMIT');
      return result;
    } catch (error) {
      this.#drop();
      throw error;
    }
  }

  /** Whatever is in flight fails at once. */
  close(): void {
    this.#isClosed = true;
    this.#drop();
  }

  #drop(): void {
    this.#client?.connection.stream.destroy();
    this.#client = this.#connecting = undefined;
  }

  async #connect(): Promise<Client> {
    const { default: pg } = await import('pg');
    if (this.#isClosed) throw new Error('the connection to PostgreSQL is closed');
    const client = new pg.Client({
      connectionString: this.#options.url,
      connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
      query_timeout: this.#timeoutMs,
    });
    this.#client = client;
    // The next query meets the error too, and is the one to handle it.
    client.on('error', () => {});
    await client.connect();
    // Setting the first to itself keeps a later change on the server from weakening this session.
    // The last keeps a node that vanished in a transaction from holding locks and dead rows for ever.
    const { rows } = await client.query<{ commit: string }>(
      `SELECT set_config('synchronous_commit', current_setting('synchronous_commit'), false) AS commit,
        set_config('application_name', $1, false), set_config('lock_timeout', '1s', false),
        set_config('default_transaction_isolation', 'read committed', false), set_config('bytea_output', 'hex', false),
        set_config('idle_in_transaction_session_timeout', '60s', false)`,
      [this.#options.nodeName],
    );
    if (rows[0].commit === 'off') {
      throw new JournalRefusal(
        'PostgreSQL has synchronous_commit = off, under which a commit can be lost: turn it on',
      );
    }
    return client;
  }
}
