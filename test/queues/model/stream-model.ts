import { QueueModel } from './queue-model.ts';

/** A stream and its queues, with time in milliseconds. */
export class StreamModel {
  messages = [];
  queues = [];
  deadLetters = [];
  lastSeq = 0;

  constructor(settings, now) {
    Object.assign(this, { settings, now });
  }

  addQueue(name, settings) {
    this.queues.push(new QueueModel(this, name, settings));
  }

  deleteQueue(queue) {
    this.queues = this.queues.filter((other) => other !== queue);
    if (this.settings.retention !== 'interest') return;
    for (const entry of queue.entries) this.noteSettled(entry.message);
  }

  publish(fields) {
    const dueMs = Math.max(this.now, fields.dueMs);
    const message = { ...fields, seq: ++this.lastSeq, storedMs: this.now, dueMs };
    this.messages.push(message);
    for (const queue of this.queues) queue.add(message);
    if (this.settings.retention === 'interest') this.noteSettled(message);
    if (this.messages.length > this.settings.maxMessages) this.remove(this.messages[0]);
    return message;
  }

  remove(message) {
    this.messages = this.messages.filter((other) => other !== message);
    for (const queue of this.queues) queue.noteRemoved(message);
  }

  cancel(seq) {
    const message = this.messages.find((other) => other.seq === seq);
    if (!message) return { cancelled: false, reason: 'not_found' };
    if (message.wasDelivered) return { cancelled: false, reason: 'delivered' };
    this.remove(message);
    return { cancelled: true };
  }

  noteDelivered(queue, message) {
    message.wasDelivered = true;
    if (this.settings.retention !== 'workqueue') return;
    for (const other of this.queues) if (other !== queue) other.noteRemoved(message);
  }

  noteSettled(message) {
    const { retention } = this.settings;
    const isWanted = this.queues.some((queue) => queue.entryOf(message.seq));
    if (retention === 'workqueue' || (retention === 'interest' && !isWanted)) this.remove(message);
  }

  /** Infinity if nothing waits for a time. */
  get nextDeadlineMs() {
    const wakes = this.queues.flatMap((queue) => queue.entries.map((entry) => entry.wakeMs ?? Infinity));
    return Math.min(...wakes, ...this.messages.map((message) => message.storedMs + this.settings.maxAgeMs));
  }

  /** The caller never passes the next deadline, so all that is due is due exactly now. */
  moveTo(now) {
    this.now = now;
    for (const message of this.messages) {
      if (message.storedMs + this.settings.maxAgeMs <= now) this.remove(message);
    }
    for (const queue of this.queues) {
      for (const entry of queue.entries.filter((entry) => entry.wakeMs <= now)) queue.wake(entry);
    }
  }
}
