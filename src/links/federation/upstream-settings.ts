/** One upstream of `federation { upstreams }`. */
export interface UpstreamSettings {
  name: string;
  /** Alternatives, such as a leader and its standbys. They hold no credentials. */
  urls: string[];
  user?: string;
  password?: string;
  token?: string;
  nkeySeed?: string;
  tls?: { caFile?: string; certFile?: string; keyFile?: string; handshakeFirst?: boolean };
  /** The local account that it serves. */
  account: string;
  /** Unset for all of them. */
  streams?: string[];
}
