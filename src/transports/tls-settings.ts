import type { SecureContextOptions } from 'node:tls';

export interface TlsSettings {
  /** Certificates, keys and authorities are read with the config, so a reload picks up renewed ones. */
  context: SecureContextOptions;
  /** Set when one certificate and its key are all there is to it. */
  plainFiles?: { certificate: string; key: string };
  verifiesClients: boolean;
  mapsUsers: boolean;
  /** SHA-256 of the public keys that clients may have, in hexadecimal. Any, when empty. */
  pinnedKeys: string[];
  timeoutMs: number;
  /** How long to wait for a client to start TLS before sending INFO in the clear: 0 not at all. */
  handshakeFirstWaitMs: number;
}
