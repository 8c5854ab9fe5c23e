import { publishText } from '../load/frames.ts';
import type { Server } from '../servers/server.ts';

const HOUR_NANOSECONDS = 3600e9;
export const STREAM = 'JOBS';
export const QUEUE = 'workers';

/** The fields of stream info, consumer info and a stored message that the workloads check. */
export interface Reply {
  error?: { description: string };
  state: { messages: number; last_seq: number; num_subjects: number; consumer_count: number };
  delivered: { consumer_seq: number };
  num_ack_pending: number;
  num_pending: number;
  message: { seq: number };
  duplicate?: boolean;
  cluster: { leader: string };
}

export type JetStreamApi = Awaited<ReturnType<typeof openApi>>;

/** Set-up and checks. Nothing here is on a measured path, so it is written for clarity. */
export async function openApi(server: Server) {
  const connection = await server.subscriber('_INBOX.api.*');
  const waiting = new Map<string, (body: string) => void>();
  let requestCount = 0;
  connection.scanner.onMessage = (message) => waiting.get(message.subject())?.(message.body());

  async function request(subject: string, body?: object, headers?: string[]): Promise<Reply> {
    const reply = `_INBOX.api.${requestCount++}`;
    const answered = new Promise<string>((resolve) => waiting.set(reply, resolve));
    connection.send(publishText({ subject, reply, headers, body: JSON.stringify(body), bodyBytes: 0 }));
    const text = await server.trial.watch(answered, () => `no reply to ${subject}`);
    waiting.delete(reply);
    if (!text.startsWith('{')) throw new Error(`${subject}: ${text.trim()}`);
    const parsed: Reply = JSON.parse(text);
    if (parsed.error) throw new Error(`${subject}: ${parsed.error.description}`);
    return parsed;
  }

  return {
    request,
    /** A file stream that takes the subjects under its name in lower case. */
    addStream(config: object = {}, name = STREAM) {
      const defaults = { name, subjects: [`${name.toLowerCase()}.>`], storage: 'file' };
      return request(`$JS.API.STREAM.CREATE.${name}`, { ...defaults, ...config });
    },
    /** No lease ends during a run, so a second delivery of a message is an error. */
    addQueue(config: object = {}, name = QUEUE) {
      const defaults = {
        durable_name: name,
        ack_policy: 'explicit',
        ack_wait: HOUR_NANOSECONDS,
        max_ack_pending: 10_000,
      };
      const body = { stream_name: STREAM, config: { ...defaults, ...config } };
      return request(`$JS.API.CONSUMER.DURABLE.CREATE.${STREAM}.${name}`, body);
    },
    streamState: async (name = STREAM) => (await request(`$JS.API.STREAM.INFO.${name}`)).state,
    queueInfo: (name = QUEUE) => request(`$JS.API.CONSUMER.INFO.${STREAM}.${name}`),
    purge: (name = STREAM) => request(`$JS.API.STREAM.PURGE.${name}`),
  };
}

export const WORK_QUEUE = { retention: 'workqueue' };
export const LONG_DEDUP_WINDOW = { duplicate_window: HOUR_NANOSECONDS };
