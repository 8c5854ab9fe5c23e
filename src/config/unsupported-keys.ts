import { type Readers, refuse } from './setting.ts';

const refuseProfiling = refuse("use Node's own --cpu-prof or --inspect");
const refuseOperator = refuse(
  'Godwit has no operator mode; list "accounts" and their users in this file, with nkeys if you like',
);

/** The top-level keys of nats-server that Godwit refuses, each with what to do instead. */
export const UNSUPPORTED_KEYS: Readers = {
  cluster: refuse('Godwit runs as one server; remove it, or use nats-server for a cluster'),
  'connect_error_reports reconnect_error_reports': refuse(
    'how often a failing link is logged is fixed; remove it',
  ),
  gateway: refuse('Godwit joins no supercluster; run a server at each site, or use nats-server'),
  'operator operators root roots root_operator root_operators trusted trusted_keys default_sentinel':
    refuseOperator,
  'resolver account_resolver accounts_resolver resolver_tls resolver_preload resolver_pinned_accounts':
    refuseOperator,
  mqtt: refuse('Godwit does not speak MQTT; use NATS clients over "websocket", or a bridge'),
  'syslog remote_syslog': refuse('collect standard error, or set log_file'),
  'prof_port prof_block_rate': (setting) => setting.text() === '0' || refuseProfiling(setting),
  'proxy_protocol proxies': refuse('have the proxy pass plain TCP through'),
  'ocsp ocsp_cache': refuse('use short-lived certificates, which a reload picks up'),
  'trace_headers max_traced_msg_len': refuse('a trace shows operations, never headers or bodies'),
  'max_subscription_tokens max_sub_tokens': refuse('max_control_line bounds the length of a subject'),
  'disable_sublist_cache no_sublist_cache': refuse('the cache is bounded and always on; remove it'),
  no_header_support: refuse('headers are always on, and a client may decline them; remove it'),
  no_fast_producer_stall: refuse('lower max_pending to cut slow consumers off sooner'),
  max_closed_clients: refuse('the last 1,000 closed connections are kept; remove it'),
  default_js_domain: refuse('name the domain in the client'),
  feature_flags: refuse('those flags belong to nats-server; remove it'),
};
