import { parseHeaders } from '../../src/protocol/headers.ts';

/** A message in the form that tests compare. A delivery also has the numbers of its ack subject. */
export function describeMessage(subject, reply, headerBlock, payload) {
  const [, status, description] = /^NATS\/1\.0 (\d+) ?(.*)/.exec(headerBlock.toString()) ?? [];
  const message = {
    subject,
    reply: reply || undefined,
    data: payload.toString(),
    headers: Object.fromEntries(parseHeaders(headerBlock)),
    status: status && Number(status),
    description,
  };
  if (!reply?.startsWith('$JS.ACK.')) return message;
  const [delivered, seq, consumer_seq, , pending] = reply.split('.').slice(-5).map(Number);
  return { ...message, delivered, seq, consumer_seq, pending };
}
