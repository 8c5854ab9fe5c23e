import fc from 'fast-check';

/**
 * Every duration is a whole number of units, and every step runs at its own offset within a unit.
 * So deadlines set by different steps never tie, and the model needs no microseconds.
 */
export const UNIT_MS = 6000;
export const STEP_MS = 40;

const units = (min, max) => fc.integer({ min, max }).map((count) => count * UNIT_MS);
const sometimes = (value) => fc.oneof(fc.constant(undefined), value);
const mostly = (usual, value) =>
  fc.oneof({ weight: 3, arbitrary: fc.constant(usual) }, { weight: 1, arbitrary: value });
/** Chooses among whatever exists when the step runs. */
const pick = fc.nat(50);

const changeable = {
  maxDeliver: fc.constantFrom(1, 2, 2, 3, Infinity),
  maxAckPending: fc.constantFrom(1000, 1000, 1, 2, 4),
  retryMs: sometimes(fc.array(units(1, 3), { minLength: 1, maxLength: 2 })),
};

const queueSettings = fc
  .record({
    ...changeable,
    isPush: mostly(false, fc.constant(true)),
    ackWaitMs: units(1, 4),
    kinds: mostly(undefined, fc.constantFrom(['x'], ['x', 'y'])),
    filter: mostly(undefined, fc.constant('s.a')),
    groupBy: mostly(undefined, fc.constant('subject')),
    death: fc.constantFrom(
      {},
      { deadLetter: 'keep' },
      { deadLetter: 'keep', haltsGroup: true },
      { deadLetter: 'move' },
    ),
  })
  .map(({ death, ...settings }) => ({ ...settings, ...death }));

const STEPS = {
  publish: [
    14,
    {
      subject: fc.constantFrom('s.a', 's.a', 's.b'),
      kind: fc.constantFrom('x', 'x', 'y', undefined),
      group: sometimes(fc.constantFrom('g', 'g', 'h')),
      priority: sometimes(fc.constantFrom(0, 4, 9)),
      delayMs: mostly(undefined, units(0, 4)),
      isAbsolute: fc.boolean(),
    },
  ],
  pull: [9, { batch: fc.integer({ min: 1, max: 4 }) }],
  wait: [2, { batch: fc.integer({ min: 1, max: 3 }) }],
  answer: [
    10,
    {
      pick,
      verb: fc.constantFrom('+ACK', '+ACK', '-NAK', '-NAK', '+TERM', '+WPI'),
      delayMs: sometimes(units(1, 3)),
    },
  ],
  answerLate: [3, { pick, verb: fc.constantFrom('+ACK', '+ACK', '-NAK', '+TERM', '+WPI') }],
  step: [1, { pick }],
  take: [1, { pick }],
  advance: [5, { durationMs: units(1, 3) }],
  cancel: [1, { pick }],
  remove: [1, { pick }],
  purge: [1, { filter: fc.constantFrom('s.a', 's.b', 's.>'), keep: fc.nat(4) }],
  redrive: [3, { state: fc.constantFrom('dead', 'dead', 'delayed', 'retrying'), pick: sometimes(pick) }],
  discard: [1, { pick: sometimes(pick) }],
  update: [1, changeable],
  recreate: [1, { settings: queueSettings }],
  restart: [2, { isCrash: fc.boolean() }],
};

const step = fc.oneof(
  ...Object.entries(STEPS).map(([name, [weight, fields]]) => ({
    weight,
    arbitrary: fc.record({ name: fc.constant(name), queue: fc.nat(1), ...fields }),
  })),
);

export const scenarios = fc.record({
  limits: fc.record({
    maxMessages: mostly(Infinity, fc.integer({ min: 3, max: 10 })),
    // Half a step more, so that no expiry ties with a deadline of the step that published.
    maxAgeMs: mostly(
      Infinity,
      units(5, 9).map((ageMs) => ageMs + STEP_MS / 2),
    ),
  }),
  // With tiny sizes, a crash recovers from a recent checkpoint and not from the journal alone.
  sizes: fc.constantFrom({}, { checkpointBytes: 1500, blockBytes: 512, cacheBytes: 1024 }),
  queues: fc.array(queueSettings, { minLength: 1, maxLength: 2 }),
  steps: fc.array(step, { maxLength: 120, size: 'max' }),
});
