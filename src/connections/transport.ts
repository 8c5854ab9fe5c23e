export interface TlsDetails {
  /** Such as `1.3`. */
  readonly version: string;
  readonly cipherSuite: string;
  /**
   * Set only where certificates are mapped to users: the names in the verified client certificate, in
   * the order to try them (email addresses, DNS names, URIs, then the subject as in RFC 2253).
   */
  readonly peerNames?: readonly string[];
}

/** A byte stream to one client. */
export interface Transport {
  readonly kind: 'tcp' | 'websocket';
  readonly remoteHost: string;
  readonly remotePort: number;
  /** Read at login, so a transport may start TLS after its first write, which is the INFO line. */
  readonly tls: TlsDetails | undefined;
  /** INFO fields that depend on the listener, such as `tls_required`. */
  readonly info?: Readonly<Record<string, unknown>>;
  /**
   * The chunks are the transport's until it calls `done`, which it may do before returning, and need
   * not do once closed. There is one write at a time.
   */
  write(chunks: readonly Buffer[], done: () => void): void;
  pause(): void;
  resume(): void;
  /** Closes once what was written has left. `destroy` follows if that takes too long. */
  end(): void;
  destroy(): void;
}

/** What a transport reports to. */
export interface Receiver {
  /** Until then, a transport that gathers frames should keep them small. */
  readonly isLoggedIn: boolean;
  /** Takes `bytes` up to `end`, cut anywhere. The buffer may be reused as soon as this returns. */
  receive(bytes: Buffer, end: number): void;
  /** Must follow every close, whichever side caused it. May be called repeatedly. */
  transportClosed(): void;
}
