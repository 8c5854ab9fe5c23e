/** Messages and their header and payload bytes, as this server sees them. */
export interface LinkTraffic {
  inMessages: number;
  outMessages: number;
  inBytes: number;
  outBytes: number;
}

/** One link to another server, for `/leafz`, the metrics and the dashboard. It holds no secret. */
export interface LinkStatus extends LinkTraffic {
  kind: 'leaf' | 'federation';
  /** The same across reconnections, since it labels metrics. */
  name: string;
  account: string;
  direction: 'outbound' | 'inbound';
  isUp: boolean;
  /** How often it has come up again. */
  reconnects: number;
  /** The server at the other end, while it is up. */
  peer?: { name: string; host: string; port: number };
  rttMs?: number;
  /** Why it is down. */
  problem?: string;
  /** Only for a leaf link that is up. */
  leaf?: { id: number; isSpoke: boolean; subscriptions: number; listSubscriptions(): string[] };
}
