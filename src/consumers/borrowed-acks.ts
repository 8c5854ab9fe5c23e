import { encodeStatus } from '../protocol/headers.ts';
import type { Message } from '../protocol/message.ts';
import { listen, type Origin } from '../routing/subject-space.ts';
import type { Consumer } from './consumer.ts';
import type { Upstream } from './upstream.ts';

const NOT_CONFIRMED = encodeStatus('503');
const ACK = Buffer.from('+ACK');
/** What comes before the five numbers, in the short and in the long form of an ack subject. */
const ACK_SUBJECT = /^(\$JS\.ACK\.(?:[^.]+\.[^.]+\.)??[^.]+\.[^.]+\.)(\d+\.\d+\.\d+\.\d+\.\d+)$/;

/**
 * Carries the acks of one queue's borrowed messages back to one upstream. Their subjects take NATS's long
 * form, with the upstream as the domain: no local message has one, and nothing is kept per message.
 */
export class BorrowedAcks {
  readonly upstream: Upstream;
  readonly stop: () => void;
  readonly #consumer: Consumer;
  readonly #localPrefix: string;
  #upstreamPrefix: string;

  constructor(consumer: Consumer, upstream: Upstream) {
    const { space, stream } = consumer.around;
    this.upstream = upstream;
    this.#consumer = consumer;
    this.#localPrefix = `$JS.ACK.${upstream.name}.borrowed.${stream.name}.${consumer.name}.`;
    this.#upstreamPrefix = `$JS.ACK.${stream.name}.${consumer.name}.`;
    this.stop = listen(space, `${this.#localPrefix}*.*.*.*.*`, (message, origin) =>
      this.#relay(message, origin),
    );
  }

  /** Undefined if the upstream's is no ack subject. */
  localSubjectFor(upstreamSubject: string): string | undefined {
    const parts = ACK_SUBJECT.exec(upstreamSubject);
    if (!parts) return undefined;
    this.#upstreamPrefix = parts[1];
    return this.#localPrefix + parts[2];
  }

  handBack(localSubject: string): void {
    this.upstream.handBack(this.#upstreamSubjectFor(localSubject));
  }

  #upstreamSubjectFor(localSubject: string): string {
    return this.#upstreamPrefix + localSubject.slice(this.#localPrefix.length);
  }

  #relay(message: Message, origin: Origin): void {
    const { space, context } = this.#consumer.around;
    const subject = this.#upstreamSubjectFor(message.subject());
    const body = message.payload();
    const reply = message.reply();
    this.#consumer.touch();
    if (body.toString('latin1', 0, 4) === '+NXT') {
      this.upstream.ack(subject, ACK);
      this.#consumer.pull(reply, body.toString('utf8', 4), origin);
    } else if (reply === '') {
      this.upstream.ack(subject, body);
    } else {
      this.upstream.ack(subject, body, (isConfirmed) =>
        context.output.send(space, { subject: reply, headers: isConfirmed ? undefined : NOT_CONFIRMED }),
      );
    }
  }
}
