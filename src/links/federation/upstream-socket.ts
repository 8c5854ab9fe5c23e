import { readFileSync } from 'node:fs';
import { connect, isIP, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { fromSeed } from '@nats-io/nkeys';
import type { Message } from '../../protocol/message.ts';
import { copyBytes, writeDecimal } from '../../support/bytes.ts';
import { type ParsedListener, UpstreamParser } from './upstream-parser.ts';
import type { UpstreamSettings } from './upstream-settings.ts';

const DEFAULT_PORT = 4222;
const OUTPUT_BYTES = 64 << 10;
const MAX_UNSENT_BYTES = 64 << 20;
/** For the spaces, the size and the line ends of a publish. */
const FRAMING_BYTES = 32;
const PUB = Buffer.from('PUB ');
const SPACE = 32;
const LINE_END = 0x0d0a;

interface Info {
  server_name?: string;
  domain?: string;
  nonce?: string;
  max_payload?: number;
  tls_required?: boolean;
  tls_available?: boolean;
}

interface SocketListener extends Pick<ParsedListener, 'onMessage'> {
  onUp(): void;
  /** An error that the server sent, which need not end the connection. */
  onError(text: string): void;
  /** Called once. */
  onClose(cause: string): void;
}

/** One client connection to an upstream: the handshake, pings, and writes gathered until the turn ends. */
export class UpstreamSocket {
  readonly host: string;
  readonly port: number;
  info: Info | undefined;
  /** Its owner counts these up, and any input resets them. */
  silentTicks = 0;
  readonly #settings: UpstreamSettings;
  readonly #clientName: string;
  readonly #listener: SocketListener;
  readonly #parser: UpstreamParser;
  readonly #awaitingPong: (() => void)[] = [];
  #socket: Socket;
  #output = Buffer.allocUnsafeSlow(OUTPUT_BYTES);
  #sentBytes = 0;
  #filledBytes = 0;
  #lastError: string | undefined;
  #isClosed = false;

  constructor(url: string, settings: UpstreamSettings, clientName: string, listener: SocketListener) {
    const { hostname, port } = new URL(url);
    this.host = hostname.replace(/^\[|\]$/g, '');
    this.port = Number(port || DEFAULT_PORT);
    this.#settings = settings;
    this.#clientName = clientName;
    this.#listener = listener;
    this.#parser = new UpstreamParser({
      onLine: (line) => this.#onLine(line),
      onMessage: listener.onMessage,
    });
    this.#socket = this.#listenTo(connect({ host: this.host, port: this.port, noDelay: true }));
    if (settings.tls?.handshakeFirst) this.#socket.once('connect', () => this.#guard(() => this.#secure()));
  }

  send(text: string): void {
    const at = this.#roomFor(3 * text.length);
    this.#filledBytes = at + this.#output.write(text, at);
  }

  /** Publishes the subject and payload of a message. `reply` is ASCII. */
  publish({ bytes, subjectStart, subjectEnd, payloadStart, payloadEnd }: Message, reply: string): void {
    const size = Math.min(payloadEnd - payloadStart, this.info?.max_payload ?? 0);
    let at = this.#roomFor(subjectEnd - subjectStart + reply.length + size + FRAMING_BYTES);
    const output = this.#output;
    at = copyBytes(bytes, subjectStart, subjectEnd, output, copyBytes(PUB, 0, PUB.length, output, at));
    if (reply !== '') at += output.write(` ${reply}`, at, 'latin1');
    output[at] = SPACE;
    at = output.writeUInt16BE(LINE_END, writeDecimal(output, at + 1, size));
    at = copyBytes(bytes, payloadStart, payloadStart + size, output, at);
    this.#filledBytes = output.writeUInt16BE(LINE_END, at);
  }

  /** Calls back once the server has read all that was sent; never, if the connection ends first. */
  ping(onPong: () => void): void {
    this.#awaitingPong.push(onPong);
    this.send('PING\r\n');
  }

  close(cause: string): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#socket.destroy();
    this.#listener.onClose(cause);
  }

  #listenTo(socket: Socket): Socket {
    return socket
      .on('data', (chunk: Buffer) => this.#guard(() => this.#read(chunk)))
      .on('error', (error: NodeJS.ErrnoException) =>
        this.close(this.#lastError ?? (error.message || `${error.code}`)),
      )
      .on('close', () => this.close(this.#lastError ?? 'the connection was closed'));
  }

  #guard(action: () => void): void {
    try {
      action();
    } catch (error) {
      this.close((error as Error).message);
    }
  }

  #read(chunk: Buffer): void {
    this.silentTicks = 0;
    this.#lastError = undefined;
    this.#parser.read(chunk);
  }

  #onLine(line: string): void {
    if (this.#isClosed) return;
    if (line === 'PING') this.send('PONG\r\n');
    else if (line === 'PONG') this.#awaitingPong.shift()?.();
    else if (line.startsWith('-ERR')) {
      this.#lastError = line.slice(5, 300).replace(/^'|'$/g, '');
      this.#listener.onError(this.#lastError);
    } else if (!line.startsWith('INFO ')) throw new Error('the upstream does not speak NATS');
    else if (!this.info) this.#onInfo(JSON.parse(line.slice(5)));
  }

  #onInfo(info: Info): void {
    const { tls, urls } = this.#settings;
    const wantsTls = tls !== undefined || urls.some((url) => url.startsWith('tls:'));
    this.info = info;
    if (tls?.handshakeFirst || !(wantsTls || info.tls_required)) this.#logIn();
    else if (!info.tls_required && !info.tls_available) throw new Error('the upstream does not offer TLS');
    else this.#secure().once('secureConnect', () => this.#guard(() => this.#logIn()));
  }

  #secure(): Socket {
    const { caFile, certFile, keyFile } = this.#settings.tls ?? {};
    const [ca, cert, key] = [caFile, certFile, keyFile].map((file) => file && readFileSync(file));
    const socket = this.#socket.removeAllListeners('data');
    const servername = isIP(this.host) ? undefined : this.host;
    this.#socket = this.#listenTo(connectTls({ socket, host: this.host, servername, ca, cert, key }));
    return this.#socket;
  }

  #logIn(): void {
    const { user, password, token, nkeySeed } = this.#settings;
    const keys = nkeySeed === undefined ? undefined : fromSeed(Buffer.from(nkeySeed));
    const fields = {
      name: this.#clientName,
      verbose: false,
      headers: true,
      no_responders: true,
      user,
      pass: password,
      auth_token: token,
      nkey: keys?.getPublicKey(),
      sig: keys && Buffer.from(keys.sign(Buffer.from(this.info?.nonce ?? ''))).toString('base64url'),
    };
    this.send(`CONNECT ${JSON.stringify(fields)}\r\n`);
    this.ping(() => this.#listener.onUp());
  }

  /** Returns where to write. */
  #roomFor(bytes: number): number {
    if (this.#filledBytes + bytes > this.#output.length) {
      this.#flush();
      this.#output = Buffer.allocUnsafeSlow(Math.max(OUTPUT_BYTES, bytes));
      this.#filledBytes = this.#sentBytes = 0;
    }
    if (this.#filledBytes === this.#sentBytes) setImmediate(() => this.#flushAndCheck());
    return this.#filledBytes;
  }

  #flush(): void {
    if (this.#filledBytes > this.#sentBytes && !this.#isClosed)
      this.#socket.write(this.#output.subarray(this.#sentBytes, this.#filledBytes));
    this.#sentBytes = this.#filledBytes;
  }

  #flushAndCheck(): void {
    this.#flush();
    if (this.#socket.writableLength > MAX_UNSENT_BYTES) this.close('the upstream does not keep up');
  }
}
