import { Message } from '../protocol/message.ts';

export function routeOf(message: Message): string {
  return message.bytes.toString('utf8', message.routeStart, message.routeEnd);
}

/** A copy that goes elsewhere. A consumer's delivery keeps the subject that it was stored under. */
export function readdress(
  message: Message,
  route: string,
  reply: string = message.reply(),
  headers: Buffer = message.headers(),
): Message {
  const subject = message.subject();
  const shown = subject === routeOf(message) ? '' : subject;
  const copy = Message.of({ subject: route + shown, reply, headers, payload: message.payload() });
  if (shown !== '') copy.routeEnd = copy.subjectStart = Buffer.byteLength(route);
  return copy;
}
