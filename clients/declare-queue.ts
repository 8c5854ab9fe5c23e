import {
  type ConsumerConfig,
  type ConsumerInfo,
  JetStreamApiError,
  type JetStreamManager,
  jetstreamManager,
  type StreamConfig,
} from '@nats-io/jetstream';
import { type NatsConnection, nanos } from '@nats-io/nats-core';
import { type Duration, toMs, toTimerMs } from './duration.ts';
import { MissingFeatureError } from './errors.ts';
import { positiveInteger, refuseUnknownOptions } from './options.ts';
import type { QueueLink } from './queue-link.ts';

/** An option that is left out takes its default on a new queue, and keeps its value on an existing one. */
export interface QueueOptions {
  /** Read this existing stream, beside its other queues. By default the queue gets a stream of its own. */
  stream?: string;
  /** Where jobs are published; default `jobs.<name>`. With `stream`, a filter on that stream. */
  subject?: string;
  /** A JSON schema that this handle holds jobs to, on adding and on working. It is not stored. */
  schema?: object;
  /** Deliveries before a job is dead; default 5. */
  maxAttempts?: number;
  /** Waits between attempts, the last repeating; default 1s, 10s, 1m, 5m. `false` retries at once. */
  retry?: Duration[] | false;
  /** `'keep'` (default), a subject to move dead jobs to, or `false`. */
  deadLetter?: string | false;
  onDead?: 'continue' | 'halt_group';
  onDisconnect?: 'wait' | 'redeliver';
  selector?: string;
  groupBy?: 'subject' | `token:${number}` | `header:${string}`;
  /** Deliveries across all workers: `100/s`, `20/m`. */
  rate?: string;
  /** Upstreams in the server's config that idle workers borrow from: `east,west`. */
  federate?: string;
  /** How long a silent worker keeps a job; default 30s. */
  lease?: Duration;
  /** Jobs being worked on at once, across all workers; default 10,000. */
  maxInFlight?: number;
  /** Adding is refused past this many unsettled jobs; no limit by default. */
  maxJobs?: number;
  /** Adding is refused past this size; default 1 GiB. */
  maxBytes?: number;
  /** How long a job's `id` is remembered; default 2m. */
  dedupWindow?: Duration;
  /** The JetStream domain that holds the queue. */
  domain?: string;
  /** For each request to the server; default 5s. */
  timeout?: Duration;
}

const METADATA_KEYS = {
  retry: 'godwit.retry',
  deadLetter: 'godwit.dead_letter',
  onDead: 'godwit.on_dead',
  onDisconnect: 'godwit.on_disconnect',
  selector: 'godwit.selector',
  groupBy: 'godwit.group_by',
  rate: 'godwit.rate',
  federate: 'godwit.federate',
} as const;
type Feature = keyof typeof METADATA_KEYS;
const FEATURES = Object.keys(METADATA_KEYS) as Feature[];
/** Values that ask for nothing that a stock server lacks. */
const STOCK_VALUES: Partial<Record<Feature, string>> = { onDead: 'continue', onDisconnect: 'wait' };
const STREAM_OPTIONS = ['maxJobs', 'maxBytes', 'dedupWindow'] as const;
const OTHER_OPTIONS = [
  'stream',
  'subject',
  'schema',
  'maxAttempts',
  'lease',
  'maxInFlight',
  'domain',
  'timeout',
];

const DEFAULT_METADATA = { 'godwit.retry': '1s,10s,1m,5m', 'godwit.dead_letter': 'keep' };
const STREAM_NOT_FOUND = 10059;
const STORAGE_EXCEEDED = 10047;
const CONSUMER_NOT_FOUND = 10014;
const ALREADY_EXISTS = [10058, 10013, 10148];

/** Makes the stream and the queue if they are missing, and applies the options that were given. */
export async function declareQueue(
  connection: NatsConnection,
  name: string,
  options: QueueOptions,
): Promise<QueueLink> {
  refuseUnknownOptions(options, [...OTHER_OPTIONS, ...FEATURES, ...STREAM_OPTIONS]);
  const misplaced = options.stream && STREAM_OPTIONS.find((option) => options[option] !== undefined);
  if (misplaced)
    throw new TypeError(`${misplaced} is a setting of the stream '${options.stream}': set it there`);
  const timeoutMs = toTimerMs('timeout', options.timeout ?? 5000);
  const apiPrefix = options.domain ? `$JS.${options.domain}.API` : '$JS.API';
  const manager = await jetstreamManager(connection, { apiPrefix, timeout: timeoutMs, checkAPI: false });
  const isConnectedToGodwit = (): boolean => connection.info?.version.includes('-godwit') ?? true;
  // Another domain is another server, and only its answer tells what it is.
  const mayBeGodwit = Boolean(options.domain) || isConnectedToGodwit();

  const declare = (): Promise<Declared> => declareBoth(manager, name, options, mayBeGodwit);
  const { info, subjects } = await declare().catch((error) => {
    // Another process made it meanwhile.
    if (hasCode(error, ...ALREADY_EXISTS)) return declare().catch(declare);
    throw explained(error, options);
  });
  return {
    connection,
    apiPrefix,
    timeoutMs,
    name,
    stream: info.stream_name,
    subject: subjects.length === 1 && !/(^|\.)[*>](\.|$)/.test(subjects[0]) ? subjects[0] : undefined,
    config: info.config,
    isGodwit: options.domain ? () => isMarkedAsGodwit(info) : isConnectedToGodwit,
  };
}

/** The server's own words for these do not lead back to an option. */
function explained(error: Error, { stream, maxBytes }: QueueOptions): Error {
  if (hasCode(error, STORAGE_EXCEEDED)) {
    const size = maxBytes === undefined ? '1 GiB by default' : `${maxBytes} bytes`;
    error.message += `: a queue reserves its maxBytes (${size}) of the server's and the account's storage limits`;
  } else if (stream && hasCode(error, STREAM_NOT_FOUND)) {
    error.message += `: create '${stream}' first, or leave out the option 'stream'`;
  }
  return error;
}

interface Declared {
  info: ConsumerInfo;
  subjects: string[];
}

async function declareBoth(
  manager: JetStreamManager,
  name: string,
  options: QueueOptions,
  mayBeGodwit: boolean,
): Promise<Declared> {
  const stream = options.stream ?? name;
  const existing = await unlessMissing(manager.consumers.info(stream, name));
  if (existing && (existing.config.ack_policy !== 'explicit' || existing.config.deliver_subject)) {
    throw new Error(`'${name}' on the stream '${stream}' is not a pull consumer with explicit acks`);
  }
  const metadata = metadataFor(options, existing ? (existing.config.metadata ?? {}) : DEFAULT_METADATA);
  const features = FEATURES.filter(
    (feature) => (metadata[METADATA_KEYS[feature]] ?? STOCK_VALUES[feature]) !== STOCK_VALUES[feature],
  );
  const missing = new MissingFeatureError(
    features,
    ' Retry waits and dead letters are on by default; { retry: false, deadLetter: false } does without.',
  );
  if (features.length > 0 && !mayBeGodwit) throw missing;
  // Any key of ours makes a Godwit say that it is one.
  if (options.domain) metadata[METADATA_KEYS.onDisconnect] ??= 'wait';

  const settings = queueSettings(options, metadata, existing);
  const streamConfig = options.stream
    ? (await manager.streams.info(stream)).config
    : await declareStream(manager, name, options);
  let info = existing;
  if (!info) {
    info = await manager.consumers.add(stream, {
      durable_name: name,
      ack_policy: 'explicit',
      ack_wait: nanos(30_000),
      max_deliver: 5,
      max_ack_pending: 10_000,
      // Workers send a pull for each slot that comes free.
      max_waiting: 10_000,
      ...settings,
    });
  } else if (differs(settings, info.config)) {
    info = await manager.consumers.update(stream, name, settings);
  }
  if (features.length > 0 && !isMarkedAsGodwit(info)) {
    if (!existing) await manager.consumers.delete(stream, name);
    throw missing;
  }
  const { filter_subject, filter_subjects } = info.config;
  return {
    info,
    subjects: filter_subject ? [filter_subject] : (filter_subjects ?? streamConfig.subjects ?? []),
  };
}

async function declareStream(
  manager: JetStreamManager,
  name: string,
  options: QueueOptions,
): Promise<StreamConfig> {
  const settings: Partial<StreamConfig> = {};
  if (options.subject !== undefined) settings.subjects = [options.subject];
  if (options.maxJobs !== undefined) settings.max_msgs = positiveInteger('maxJobs', options.maxJobs);
  if (options.maxBytes !== undefined) settings.max_bytes = positiveInteger('maxBytes', options.maxBytes);
  if (options.dedupWindow !== undefined)
    settings.duplicate_window = nanos(toMs('dedupWindow', options.dedupWindow));

  const existing = await unlessMissing(manager.streams.info(name));
  if (existing && existing.config.retention !== 'workqueue') {
    throw new Error(
      `The stream '${name}' exists and is no work queue; { stream: '${name}' } reads it as it is`,
    );
  }
  if (existing)
    return (differs(settings, existing.config) ? await manager.streams.update(name, settings) : existing)
      .config;
  const created = await manager.streams.add({
    name,
    subjects: [`jobs.${name}`],
    retention: 'workqueue',
    discard: 'new',
    max_bytes: 2 ** 30,
    ...settings,
  });
  return created.config;
}

function queueSettings(
  options: QueueOptions,
  metadata: Record<string, string>,
  existing?: ConsumerInfo,
): Partial<ConsumerConfig> {
  const settings: Partial<ConsumerConfig> = {};
  if (options.maxAttempts !== undefined)
    settings.max_deliver = positiveInteger('maxAttempts', options.maxAttempts);
  if (options.maxInFlight !== undefined)
    settings.max_ack_pending = positiveInteger('maxInFlight', options.maxInFlight);
  if (options.lease !== undefined) settings.ack_wait = nanos(toTimerMs('lease', options.lease));
  if (options.stream && options.subject !== undefined) settings.filter_subject = options.subject;
  // Servers before 2.10 have no metadata at all.
  if (Object.keys(metadata).length > 0 || existing?.config.metadata) settings.metadata = metadata;
  return settings;
}

function metadataFor(options: QueueOptions, current: Record<string, string>): Record<string, string> {
  const metadata = { ...current };
  for (const feature of FEATURES) {
    const value = options[feature];
    if (value === false) delete metadata[METADATA_KEYS[feature]];
    else if (feature === 'retry' && Array.isArray(value))
      metadata[METADATA_KEYS[feature]] = value.map((wait) => `${toMs('retry', wait)}ms`).join();
    else if (typeof value === 'string') metadata[METADATA_KEYS[feature]] = value;
    else if (value !== undefined) {
      const takes = feature === 'retry' ? "a list of waits, such as ['1s', '1m']" : 'text';
      throw new TypeError(`${feature} takes ${takes}, not ${JSON.stringify(value)}`);
    }
  }
  return metadata;
}

const isMarkedAsGodwit = (info: ConsumerInfo): boolean =>
  info.config.metadata?.['_godwit.version'] !== undefined;

function differs<Config>(settings: Partial<Config>, config: Config): boolean {
  return (Object.keys(settings) as (keyof Config)[]).some(
    (key) => JSON.stringify(settings[key]) !== JSON.stringify(config[key]),
  );
}

function hasCode(error: unknown, ...codes: number[]): boolean {
  return error instanceof JetStreamApiError && codes.includes(error.code);
}

function unlessMissing<Info>(request: Promise<Info>): Promise<Info | undefined> {
  return request.catch((error) => {
    if (hasCode(error, STREAM_NOT_FOUND, CONSUMER_NOT_FOUND)) return undefined;
    throw error;
  });
}
