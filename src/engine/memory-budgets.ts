import { getHeapStatistics } from 'node:v8';

const MIB = 2 ** 20;
const heapBytes = getHeapStatistics().heap_size_limit;

/** What clients may make JetStream hold. Node aborts when its heap is full, so a small heap gets small budgets. */
export const MEMORY_BUDGETS = {
  indexBytes: Math.min(4096 * MIB, heapBytes),
  batchBytes: Math.min(256 * MIB, heapBytes / 8),
  pullBytes: Math.min(256 * MIB, heapBytes / 8),
  /** Every checkpoint holds all configs, in one string. */
  configBytes: Math.min(256 * MIB, heapBytes / 8),
  /** Streams, their sources and consumers, each of which takes some kilobytes however small its config. */
  objects: Math.floor(heapBytes / (32 * 1024)),
  /** The starting sequences of `last_per_subject` consumers, which are in every checkpoint too. */
  startingSequences: Math.min(8_000_000, Math.floor(heapBytes / 256)),
} as const;
