import type { AccountSettings } from '../routing/account-settings.ts';

export interface SubjectRules {
  /** Everything is allowed when this is unset or empty. A subscribe rule may be `subject queue`. */
  allow?: string[];
  deny?: string[];
}

export interface PermissionSettings {
  publish?: SubjectRules;
  subscribe?: SubjectRules;
  /** Lets it answer the requests that it receives, and publish only what `publish.allow` lists besides. */
  allowResponses?: { maxMessages?: number; expiresMs?: number };
}

export interface UserSettings {
  /** Either this or `nkey`. */
  name?: string;
  /** Plain, or a bcrypt hash. */
  password?: string;
  nkey?: string;
  /** It is known by a client certificate, so its name alone does not log in. */
  needsCertificate?: boolean;
  /** The global account when unset. */
  account?: string;
  permissions?: PermissionSettings;
  /** nats-server's names in upper case, such as `STANDARD` and `WEBSOCKET`. All when unset. */
  allowedConnectionTypes?: string[];
}

/** Ways to log in. With no token and no users, everyone may. */
export interface LoginSettings {
  /** Plain, or a bcrypt hash. */
  token?: string;
  users?: UserSettings[];
  /** The user that a client without credentials becomes. */
  noAuthUser?: string;
  timeoutMs?: number;
}

/** Who may connect, and to what. */
export interface AccessSettings extends LoginSettings {
  /** The global account always exists. List it only to give it mappings. */
  accounts?: AccountSettings[];
  /** For WebSocket clients, each field that is set here replaces the one above. */
  websocket?: LoginSettings;
}
