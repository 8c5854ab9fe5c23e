import { randomBytes } from 'node:crypto';
import type { Identity, Logins } from '../auth/logins.ts';
import type { SlowCheck } from '../auth/secret-checker.ts';
import type { ConnectOptions } from '../protocol/connect-options.ts';
import type { HubState } from './hub-state.ts';
import type { Transport } from './transport.ts';

/** An identity that holds only if bcrypt agrees. */
export interface Unproven extends Pick<SlowCheck, 'given' | 'hash'> {
  kind: 'unproven';
}

/** What the server tells one client about itself, and who that client turns out to be. */
export class Handshake {
  readonly #id: number;
  readonly #transport: Transport;
  readonly #hub: HubState;
  readonly #nonce: string | undefined;

  constructor(id: number, transport: Transport, hub: HubState) {
    this.#id = id;
    this.#transport = transport;
    this.#hub = hub;
    this.#nonce = this.logins.needsNonce ? randomBytes(16).toString('base64url') : undefined;
  }

  get logins(): Logins {
    return this.#hub.access.logins[this.#transport.kind];
  }

  infoLine(fields?: object): string {
    const info = {
      ...this.#hub.info,
      proto: 1,
      headers: true,
      max_payload: this.#hub.limits.maxPayloadBytes,
      client_id: this.#id,
      client_ip: this.#transport.remoteHost,
      auth_required: (this.logins.isRequired && !this.logins.hasDefaultUser) || undefined,
      nonce: this.#nonce,
      ...this.#transport.info,
      ...fields,
    };
    return `INFO ${JSON.stringify(info)}\r\n`;
  }

  /** Undefined if the client is refused. */
  identify(options: ConnectOptions): Identity | Unproven | undefined {
    const peerNames = this.#transport.tls?.peerNames;
    const { identity, secret } = this.logins.claimOf({ options, nonce: this.#nonce, peerNames });
    if (!secret) return identity;
    const isEqual = this.#hub.secrets.check(secret.given, secret.expected);
    if (isEqual === undefined) return { kind: 'unproven', given: secret.given, hash: secret.expected };
    return isEqual ? identity : undefined;
  }
}
