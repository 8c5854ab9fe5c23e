// A consumer's delivery crosses a link under the subject that it is routed by. The subject that it was
// stored under rides behind its ack subject, after an `@`.
import type { Message } from '../../protocol/message.ts';
import { isCommandSubject } from '../../routing/commands.ts';
import { equalBytes } from '../../support/bytes.ts';

const DOT = 46;
const AT_SIGN = 64;
const ACK_PREFIX = Buffer.from('$JS.ACK.');
/** Stream and consumer names come earlier, and may hold an `@` of their own. */
const FEWEST_ACK_DOTS = 8;

export function isAckReply({ bytes, replyStart, replyEnd }: Message): boolean {
  const { length } = ACK_PREFIX;
  return replyEnd - replyStart > length && equalBytes(ACK_PREFIX, 0, bytes, replyStart, length);
}

/** Gives a delivery that has come over a link its own subject back. */
export function restoreStoredSubject(message: Message): void {
  if (!isAckReply(message)) return;
  const { bytes, replyEnd } = message;
  let at = message.replyStart;
  for (let dots = 0; at < replyEnd && !(bytes[at] === AT_SIGN && dots >= FEWEST_ACK_DOTS); at++) {
    if (bytes[at] === DOT) dots++;
  }
  if (at + 1 >= replyEnd) return;
  message.replyEnd = at;
  // Whatever serves a command acts on the subject that it is shown, so that must be the one that was checked.
  if (isCommandSubject(bytes, message.routeStart, message.routeEnd)) return;
  message.subjectStart = at + 1;
  message.subjectEnd = replyEnd;
}
