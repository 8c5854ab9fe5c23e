import { setTimeout as delay } from 'node:timers/promises';
import {
  connect,
  createInbox,
  headers,
  type Msg,
  type MsgHdrsImpl,
  type NatsConnection,
  nkeyAuthenticator,
} from '@nats-io/transport-node';
import { BORROW_HEADER, type Upstream, type UpstreamPull } from '../../consumers/upstream.ts';
import { Message } from '../../protocol/message.ts';
import { NO_BYTES } from '../../support/bytes.ts';
import type { Log } from '../../support/log.ts';
import type { LinkStatus, LinkTraffic } from '../link-status.ts';
import type { UpstreamSettings } from './upstream-settings.ts';

const FIRST_RETRY_MS = 100;
const LONGEST_RETRY_MS = 2000;
const CONNECT_TIMEOUT_MS = 2000;
/** Three of these unanswered mean a stalled link. */
const PING_INTERVAL_MS = 1000;
/** A pull is taken for lost this long after it should have expired. */
const PULL_GRACE_MS = 3000;
const CONFIRM_TIMEOUT_MS = 5000;
const MAX_AWAITED_CONFIRMATIONS = 65_536;
/** The verbs of an ack and a term's reason fit; a worker cannot fill the link with more. */
const MAX_ACK_BYTES = 4096;
const REQUEST_TIMEOUT = 408;

const borrowed = headers();
borrowed.set(BORROW_HEADER, '1');

function messageOf({ subject, reply, headers: given, data }: Msg): Message {
  const block = given ? Buffer.from((given as MsgHdrsImpl).encode()) : NO_BYTES;
  return Message.of({
    subject,
    reply,
    headers: block,
    payload: Buffer.from(data.buffer, data.byteOffset, data.length),
  });
}

/** An ordinary client connection to an upstream, so that it may be any NATS server. It redials for ever. */
export class UpstreamConnection implements Upstream {
  readonly name: string;
  readonly settings: UpstreamSettings;
  readonly #log: Log;
  readonly #listeners = new Set<() => void>();
  readonly #openPulls = new Set<(isRefused: boolean) => void>();
  readonly #traffic: LinkTraffic = { inMessages: 0, outMessages: 0, inBytes: 0, outBytes: 0 };
  readonly #stopping = new AbortController();
  readonly #running: Promise<void>;
  #connection: NatsConnection | undefined;
  #connectCount = 0;
  #awaitedConfirmations = 0;
  #problem = 'connecting';

  constructor(settings: UpstreamSettings, serverName: string, log: Log) {
    this.name = settings.name;
    this.settings = settings;
    this.#log = log;
    this.#running = this.#run(serverName);
  }

  get isUp(): boolean {
    return this.#connection?.isClosed() === false;
  }

  status(): LinkStatus {
    const info = this.isUp ? this.#connection?.info : undefined;
    return {
      kind: 'federation',
      name: this.name,
      account: this.settings.account,
      direction: 'outbound',
      isUp: this.isUp,
      reconnects: Math.max(this.#connectCount - 1, 0),
      peer: info && { name: info.server_name, host: info.host, port: info.port },
      problem: this.#problem || undefined,
      ...this.#traffic,
    };
  }

  watch(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  pull({ stream, queue, batch, expiresMs, onMessage, onEnd }: UpstreamPull): () => void {
    const connection = this.#connection as NatsConnection;
    const end = (isRefused: boolean): void => {
      if (!this.#openPulls.delete(end)) return;
      clearTimeout(deadline);
      if (!connection.isClosed()) subscription.unsubscribe();
      onEnd(isRefused);
    };
    const deadline = setTimeout(() => end(false), expiresMs + PULL_GRACE_MS);
    const reply = createInbox();
    let awaited = batch;
    const subscription = connection.subscribe(reply, {
      callback: (error, message) => {
        if (error || !message.reply) {
          const isRefused = error !== null || message.headers?.code !== REQUEST_TIMEOUT;
          if (isRefused) this.#report(`${stream}.${queue}: ${error?.message ?? message.headers?.status}`);
          end(isRefused);
          return;
        }
        this.#problem = '';
        this.#traffic.inMessages++;
        this.#traffic.inBytes += message.data.length;
        onMessage(messageOf(message));
        if (--awaited === 0) end(false);
      },
    });
    this.#openPulls.add(end);
    const body = Buffer.from(JSON.stringify({ batch, expires: expiresMs * 1e6 }));
    connection.publish(`$JS.API.CONSUMER.MSG.NEXT.${stream}.${queue}`, this.#counted(body), {
      reply,
      headers: borrowed,
    });
    // Draining takes in what is already on its way, so that it can be handed back.
    return () =>
      void subscription
        .drain()
        .catch(() => {})
        .finally(() => end(false));
  }

  ack(subject: string, body: Buffer, onAnswer?: (isConfirmed: boolean) => void): void {
    const connection = this.isUp ? this.#connection : undefined;
    const kept = Buffer.from(body.subarray(0, MAX_ACK_BYTES));
    if (!onAnswer) connection?.publish(subject, this.#counted(kept));
    else if (!connection || this.#awaitedConfirmations >= MAX_AWAITED_CONFIRMATIONS) onAnswer(false);
    else {
      this.#awaitedConfirmations++;
      connection
        .request(subject, this.#counted(kept), { timeout: CONFIRM_TIMEOUT_MS })
        .then(
          () => onAnswer(true),
          () => onAnswer(false),
        )
        .finally(() => this.#awaitedConfirmations--);
    }
  }

  /** nats-server sees a plain nak. */
  handBack(subject: string): void {
    if (this.isUp)
      this.#connection?.publish(subject, this.#counted(Buffer.from('-NAK')), { headers: borrowed });
  }

  /** Gives the last acks a moment to leave. */
  async close(): Promise<void> {
    this.#stopping.abort();
    const patience = new AbortController();
    const flushed = this.isUp ? this.#connection?.flush() : undefined;
    await Promise.race([flushed, delay(PING_INTERVAL_MS / 4, undefined, { signal: patience.signal })]).catch(
      () => {},
    );
    patience.abort();
    await this.#connection?.close();
    await this.#running;
  }

  #counted(body: Buffer): Buffer {
    this.#traffic.outMessages++;
    this.#traffic.outBytes += body.length;
    return body;
  }

  #report(problem: string): void {
    if (problem !== this.#problem) this.#log.warn({ upstream: this.name }, `Cannot borrow: ${problem}`);
    this.#problem = problem;
  }

  async #run(serverName: string): Promise<void> {
    const { signal } = this.#stopping;
    for (let retryMs = FIRST_RETRY_MS; !signal.aborted; retryMs = Math.min(2 * retryMs, LONGEST_RETRY_MS)) {
      const cause = await this.#connect(serverName).then(
        (connection) => {
          retryMs = FIRST_RETRY_MS;
          return this.#serve(connection);
        },
        (error: Error) => error,
      );
      if (!signal.aborted) this.#report(cause?.message || 'the connection was closed');
      await delay(retryMs, undefined, { signal }).catch(() => {});
    }
  }

  #connect(serverName: string): Promise<NatsConnection> {
    const { urls, user, password, token, nkeySeed, tls } = this.settings;
    return connect({
      servers: urls,
      name: `federation from ${serverName}`,
      user,
      pass: password,
      token,
      authenticator: nkeySeed === undefined ? undefined : nkeyAuthenticator(Buffer.from(nkeySeed)),
      tls: tls ?? (urls.some((url) => url.startsWith('tls:')) ? {} : undefined),
      // Pulls and acks mean nothing on another connection, so nothing is kept for one.
      reconnect: false,
      ignoreClusterUpdates: true,
      noAsyncTraces: true,
      timeout: CONNECT_TIMEOUT_MS,
      pingInterval: PING_INTERVAL_MS,
      maxPingOut: 3,
    });
  }

  async #serve(connection: NatsConnection): Promise<Error | undefined> {
    if (this.#stopping.signal.aborted) await connection.close();
    else {
      this.#connection = connection;
      this.#connectCount++;
      this.#problem = '';
      this.#log.info({ upstream: this.name }, 'Connected to an upstream');
      for (const listener of this.#listeners) listener();
    }
    const cause = await connection.closed();
    for (const end of this.#openPulls) end(false);
    return cause ?? undefined;
  }
}
