import { type ConsumerInfo, JetStreamApiError, type StreamConfig, type StreamInfo } from '@nats-io/jetstream';
import { isSafeNumber, LosslessNumber, parse, stringify } from 'lossless-json';
import { countOf } from './format.ts';
import { MessageWriter, readMessages } from './import-messages.ts';
import { ProgressBar } from './progress-bar.ts';
import { listConsumers } from './queue-lookup.ts';
import type { Session } from './session.ts';

export interface ImportReport {
  stream: string;
  /** Copied by this run. */
  messages: number;
  consumers: number;
  /** What is not as it was on the source. */
  notes: string[];
  error?: string;
}

const STREAM_EXISTS = 10058;
const CONSUMER_EXISTS = 10148;

const hasCode = (error: unknown, code: number): boolean =>
  error instanceof JetStreamApiError && error.code === code;

/** Limits may be 64-bit numbers, which JSON.parse would round. */
async function readExactly<Reply>(session: Session, subject: string): Promise<Reply> {
  const text = (await session.send(subject, '')).string();
  const reply = parse(text, null, (digits) =>
    isSafeNumber(digits) ? Number(digits) : new LosslessNumber(digits),
  );
  const { error } = reply as { error?: { description: string } };
  if (error) throw new Error(error.description);
  return reply as Reply;
}

const exactly = (value: object): Uint8Array => Buffer.from(stringify(value) as string);

/** Copies one stream. The target records how far it got, so running it again goes on from there. */
export class StreamImport {
  readonly report: ImportReport;
  readonly #source: Session;
  readonly #target: Session;
  readonly #name: string;

  constructor(source: Session, target: Session, name: string) {
    this.#source = source;
    this.#target = target;
    this.#name = name;
    this.report = { stream: name, messages: 0, consumers: 0, notes: [] };
  }

  async run(): Promise<void> {
    // Positions are read first, so that none is past the messages that get copied.
    const consumers = await listConsumers(this.#source, this.#name);
    const info = await readExactly<StreamInfo>(this.#source, `STREAM.INFO.${this.#name}`);
    const config = this.#forOneServer(info.config);
    // A stream that was deleted and made again has the same name, but not the same time.
    const origin = info.created;
    const after = await this.#openStream(config, origin);
    // Before the messages, since an interest stream drops what no consumer needs.
    await this.#copyConsumers(consumers, origin);
    if (after < info.state.last_seq) await this.#copyMessages(info, origin, after);
    if (config.sealed) await this.#target.request(`STREAM.UPDATE.${this.#name}`, exactly(config));
  }

  #forOneServer({ placement, ...config }: StreamConfig): StreamConfig {
    if (config.mirror || config.sources?.length)
      throw new Error('it is fed by other streams: import those, then create it anew');
    const { notes } = this.report;
    if (config.num_replicas > 1) notes.push(`1 replica, not ${config.num_replicas}`);
    if (placement?.cluster || placement?.tags?.length) notes.push('no placement');

    return { ...config, num_replicas: 1 };
  }

  /** Returns the last sequence that is there already. */
  async #openStream(config: StreamConfig, origin: string): Promise<number> {
    let differs = false;
    await this.#target
      .request(`STREAM.CREATE.${this.#name}`, exactly({ ...config, sealed: false }))
      .catch((error) => {
        if (!hasCode(error, STREAM_EXISTS)) throw error;
        differs = true;
      });
    const { last_seq, resumed } = await this.#target.request<{ last_seq: number; resumed: boolean }>(
      `GODWIT.IMPORT.${this.#name}`,
      { source: origin },
    );
    if (differs && !resumed && !config.sealed)
      throw new Error('a stream of this name is here already, with other settings');
    if (differs && !config.sealed) this.report.notes.push('its settings here differ, and were kept');
    return last_seq;
  }

  async #copyConsumers(consumers: ConsumerInfo[], origin: string): Promise<void> {
    const { notes } = this.report;
    const kept = consumers.filter(({ config }) => config.durable_name);
    if (kept.length < consumers.length)
      notes.push(`left out ${countOf(consumers.length - kept.length, 'ephemeral consumer')}`);
    for (const { name } of kept) await this.#createConsumer(name);
    // Only now, or moving one would drop messages that a later one needs.
    for (const { name, num_ack_pending, delivered, ack_floor } of kept) {
      const floor = num_ack_pending > 0 ? ack_floor.stream_seq : delivered.stream_seq;
      const { moved } = await this.#target.request<{ moved: boolean }>(
        `GODWIT.IMPORT.${this.#name}.${name}`,
        { source: origin, ack_floor: floor },
      );
      if (!moved) notes.push(`${name} keeps the position that it has here`);
      else if (num_ack_pending > 0)
        notes.push(`${name} had unacked messages, and starts again at ${floor + 1}`);
      this.report.consumers++;
    }
  }

  async #createConsumer(name: string): Promise<void> {
    const { config } = await readExactly<ConsumerInfo>(this.#source, `CONSUMER.INFO.${this.#name}.${name}`);
    const body = { stream_name: this.#name, action: 'create', config: { ...config, num_replicas: 0 } };
    await this.#target.request(`CONSUMER.CREATE.${this.#name}.${name}`, exactly(body)).catch((error) => {
      if (!hasCode(error, CONSUMER_EXISTS)) throw new Error(`the consumer ${name}: ${error.message}`);
      this.report.notes.push(`the settings of ${name} here differ, and were kept`);
    });
  }

  async #copyMessages({ state }: StreamInfo, origin: string, after: number): Promise<void> {
    const start = Math.max(after, state.first_seq - 1);
    const writer = new MessageWriter(this.#target, this.#name, origin, after);
    const progress = new ProgressBar(this.#target.terminal.errors, this.#name, state.last_seq - start);
    try {
      for await (const message of readMessages(this.#source, this.#name, start, state.last_seq)) {
        await writer.write(message);
        this.report.messages++;
        progress.update(message.seq - start);
      }
      await writer.flush(state.last_seq);
    } finally {
      progress.clear();
    }
    if (writer.retimed > 0)
      this.report.notes.push(`${countOf(writer.retimed, 'time')} moved, being out of order or in the future`);
  }
}
