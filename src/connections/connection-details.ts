/** One subscription, with nats-server's monitoring field names. */
export interface SubscriptionDetails {
  account?: string;
  subject: string;
  qgroup?: string;
  sid: string;
  msgs: number;
  max?: number;
  cid: number;
}

/** One connection, with nats-server's monitoring field names where the units agree. */
export interface ConnectionDetails {
  cid: number;
  kind: 'Client';
  type: 'nats' | 'websocket';
  ip: string;
  port: number;
  /** Wall-clock times. */
  startMs: number;
  lastActivityMs: number;
  stopMs?: number;
  /** Why it closed. */
  reason?: string;
  rttMs?: number;
  pending_bytes: number;
  in_msgs: number;
  out_msgs: number;
  in_bytes: number;
  out_bytes: number;
  subscriptions: number;
  name?: string;
  lang?: string;
  version?: string;
  tls_version?: string;
  tls_cipher_suite?: string;
  authorized_user?: string;
  account?: string;
}

/** Totals since the start, closed connections included. */
export interface HubStatistics {
  connections: number;
  total_connections: number;
  subscriptions: number;
  in_msgs: number;
  out_msgs: number;
  in_bytes: number;
  out_bytes: number;
  slow_consumers: number;
  stale_connections: number;
  stalled_clients: number;
}
