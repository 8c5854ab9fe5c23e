export const GLOBAL_ACCOUNT = '$G';

export interface MappingSettings {
  source: string;
  /** Weights are percentages. What they leave of 100 keeps its subject, unless the source is listed. */
  destinations: { subject: string; weight: number }[];
}

export interface ExportSettings {
  kind: 'stream' | 'service';
  subject: string;
  /** Who may import it. Everyone when unset. */
  accounts?: string[];
  /** For a service: whether a request may get more than one reply. `singleton` when unset. */
  responseType?: 'singleton' | 'stream' | 'chunked';
  /** For a service: how long the way back stays open after a request or its latest reply. */
  responseThresholdMs?: number;
}

export interface ImportSettings {
  kind: 'stream' | 'service';
  account: string;
  /** As the exporting account names it. */
  subject: string;
  /** For a stream: goes in front of the subject. */
  prefix?: string;
  /** As the importing account names it. */
  to?: string;
}

export interface AccountSettings {
  name: string;
  exports?: ExportSettings[];
  imports?: ImportSettings[];
  mappings?: MappingSettings[];
  maxConnections?: number;
  /** For each connection, like the server's limits of the same names. The lower one holds. */
  maxSubscriptions?: number;
  maxPayloadBytes?: number;
}
