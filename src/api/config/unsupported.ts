import type { ConsumerConfig } from '../../consumers/consumer-config.ts';
import type { StreamConfig } from '../../streams/stream-config.ts';
import { type ErrorName, refuseIf } from '../errors.ts';

/** A field, or a field with one value. */
type Feature<Config> = keyof Config | [field: keyof Config, value: string];

// Settings that are valid in NATS, and that the engine would ignore.
const STREAM_FEATURES: Feature<StreamConfig>[] = [
  'mirror',
  'sources',
  'subject_transform',
  'republish',
  'allow_msg_ttl',
  'subject_delete_marker_ttl',
  'allow_msg_counter',
  'allow_msg_schedules',
  'allow_atomic',
  'allow_batched',
  ['compression', 's2'],
  ['persist_mode', 'async'],
];
const CONSUMER_FEATURES: Feature<ConsumerConfig>[] = ['sourcing', ['ack_policy', 'flow_control']];

function refuseFeatures<Config>(config: Config, features: Feature<Config>[], error: ErrorName): void {
  for (const feature of features) {
    const isUsed = Array.isArray(feature) ? config[feature[0]] === feature[1] : config[feature];
    refuseIf(isUsed, error, `${[feature].flat().join(': ')} is not supported by this server`);
  }
}

export function refuseUnsupportedStream(config: StreamConfig): void {
  refuseFeatures(config, STREAM_FEATURES, 'invalidConfig');
}

export function refuseUnsupportedConsumer(config: ConsumerConfig): void {
  refuseFeatures(config, CONSUMER_FEATURES, 'consumerRefused');
}
