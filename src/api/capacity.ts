import type { Engine } from '../engine/engine.ts';
import type { JetStreamAccount } from '../engine/jetstream-account.ts';
import type { StreamConfig } from '../streams/stream-config.ts';
import type { Api } from './api-request.ts';
import { refuseIf } from './errors.ts';
import type { ApiLimits } from './limits.ts';

/** Every checkpoint holds all configs, so they have a budget even where the operator sets no limit. */
const CONFIG_BUDGET_BYTES = 256 * 1024 * 1024;
const BYTES_BESIDE_A_CONFIG = 1024;

type Storage = StreamConfig['storage'];

const configSizes = new WeakMap<object, number>();
/** Never too low. Deletions are noticed by counting again when it passes the budget. */
const configEstimates = new WeakMap<Engine, number>();

function sizeOf(config: object): number {
  const bytes = configSizes.get(config) ?? Buffer.byteLength(JSON.stringify(config)) + BYTES_BESIDE_A_CONFIG;
  configSizes.set(config, bytes);
  return bytes;
}

function countConfigBytes({ catalog }: Engine): number {
  let bytes = 0;
  for (const { stream, consumers } of catalog.entries.values()) {
    bytes += sizeOf(stream.config);
    for (const consumer of consumers) bytes += sizeOf(consumer.config);
  }
  return bytes;
}

/** Makes room for a stream's or consumer's config, or refuses it. */
export function admitConfig(engine: Engine, config: object, replaced: object | undefined): void {
  const growthBytes = sizeOf(config) - (replaced ? sizeOf(replaced) : 0);
  if (growthBytes <= 0) return;
  let bytes = (configEstimates.get(engine) ?? Number.POSITIVE_INFINITY) + growthBytes;
  if (bytes > CONFIG_BUDGET_BYTES) bytes = countConfigBytes(engine) + growthBytes;
  refuseIf(
    bytes > CONFIG_BUDGET_BYTES,
    'serverFull',
    'the server holds as many streams and consumers as it can',
  );
  configEstimates.set(engine, bytes);
}

/** Unlike with other limits, 0 here allows nothing. */
function orUnlimited(limitBytes = -1): number {
  return limitBytes < 0 ? Number.POSITIVE_INFINITY : limitBytes;
}

/** From here on, the engine refuses publishes past the limits. */
export function applyByteLimits({ usage, catalog }: JetStreamAccount, limits: ApiLimits): void {
  usage.file.limitBytes = orUnlimited(limits.maxStorageBytes);
  usage.memory.limitBytes = orUnlimited(limits.maxMemoryBytes);
  catalog.usage.file.limitBytes = orUnlimited(limits.serverMaxStorageBytes);
  catalog.usage.memory.limitBytes = orUnlimited(limits.serverMaxMemoryBytes);
}

/** The sum of `max_bytes`: space that has been promised, used or not. */
export function reservedBytes(accounts: Iterable<JetStreamAccount>, storage: Storage): number {
  let bytes = 0;
  for (const { streams } of accounts) {
    for (const { config } of streams.values())
      if (config.storage === storage) bytes += Math.max(config.max_bytes, 0);
  }
  return bytes;
}

export function checkReservation(
  { engine, account }: Api,
  config: StreamConfig,
  replaced: StreamConfig | undefined,
): void {
  const { storage, max_bytes: maxBytes } = config;
  // A new stream without a size needs room for something.
  const growthBytes = replaced
    ? Math.max(maxBytes, 0) - Math.max(replaced.max_bytes, 0)
    : Math.max(maxBytes, 1);
  if (growthBytes <= 0) return;
  const isExceeded =
    reservedBytes([account], storage) + growthBytes > account.usage[storage].limitBytes ||
    reservedBytes(engine.accounts.values(), storage) + growthBytes > engine.catalog.usage[storage].limitBytes;
  refuseIf(isExceeded, storage === 'file' ? 'storageExceeded' : 'memoryExceeded');
}
