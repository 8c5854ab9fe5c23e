import { type ApiError, type ConsumerConfig, JetStreamApiError } from '@nats-io/jetstream';
import type { Msg, NatsConnection } from '@nats-io/nats-core';
import { MissingFeatureError } from './errors.ts';

/** Where a queue is, and how to talk to it. */
export interface QueueLink {
  connection: NatsConnection;
  apiPrefix: string;
  timeoutMs: number;
  stream: string;
  name: string;
  /** Where jobs are published; undefined when the queue reads more than one subject. */
  subject: string | undefined;
  config: ConsumerConfig;
  isGodwit(): boolean;
}

export function requireGodwit(link: QueueLink, features: string[]): void {
  if (features.length > 0 && !link.isGodwit()) throw new MissingFeatureError(features);
}

export function parseReply<Reply>(message: Msg): Reply {
  const reply = message.json<Reply & { error?: ApiError }>();
  if (reply.error) throw new JetStreamApiError(reply.error);
  return reply;
}

export async function operate<Reply>(link: QueueLink, operation: string, body: object): Promise<Reply> {
  requireGodwit(link, [operation.toLowerCase()]);
  const target = operation === 'CANCEL' ? link.stream : `${link.stream}.${link.name}`;
  const subject = `${link.apiPrefix}.GODWIT.${operation}.${target}`;
  return parseReply(
    await link.connection.request(subject, JSON.stringify(body), { timeout: link.timeoutMs }),
  );
}

/** Honours the connection's `inboxPrefix`, which its permissions may depend on. */
export function inboxPrefixOf(connection: NatsConnection): string | undefined {
  return (connection as { options?: { inboxPrefix?: string } }).options?.inboxPrefix;
}
