import type { Log } from '../support/log.ts';
import type { Accept, Endpoint, Listener } from './listener.ts';
import type { TlsSettings } from './tls-settings.ts';

export interface WebSocketSettings extends Endpoint {
  tls?: TlsSettings;
  advertise?: Partial<Endpoint>;
  requiresSameOrigin: boolean;
  /** Each as `URL.origin` spells it. */
  allowedOrigins: string[];
  handshakeTimeoutMs?: number;
  compresses: boolean;
  responseHeaders: [name: string, value: string][];
}

export interface EngineOptions {
  readonly settings: WebSocketSettings;
  /** An engine holds a whole WebSocket message before it hands it over. */
  readonly maxMessageBytes: number;
  /** What INFO says differently on this listener. */
  readonly info: Readonly<Record<string, unknown>>;
  readonly accept: Accept;
  readonly log: Log;
  /** Why a handshake with these headers gets a 403, if it does. */
  refusalOf(origin: string | undefined, host: string | undefined): string | undefined;
}

export interface EngineListener extends Listener {
  /** For clients that connect from now on. */
  renewCertificate(tls: TlsSettings): void;
}

export interface WebSocketEngine {
  readonly name: string;
  listen(options: EngineOptions): Promise<EngineListener>;
}
