/**
 * One queue, as the manual describes it: lists and scans, with no index and no thought for speed.
 * An entry's phase is delayed, waiting (ready or blocked), in_flight, retrying or dead.
 */
export class QueueModel {
  entries = [];
  /** The entries that stand in a group, in the order that they joined. */
  line = [];
  pulls = [];
  deliveryCount = 0;
  highestDelivered = 0;

  constructor(stream, name, settings) {
    Object.assign(this, { stream, name, settings });
    const backlog = stream.messages.toSorted((one, other) => one.dueMs - other.dueMs);
    for (const message of backlog) this.add(message);
  }

  get now() {
    return this.stream.now;
  }

  entryOf(seq) {
    return this.entries.find((entry) => entry.message.seq === seq);
  }

  headOf(group) {
    return this.line.find((entry) => entry.group === group);
  }

  stateOf(entry) {
    if (entry.phase !== 'waiting') return entry.phase;
    return entry.group && this.headOf(entry.group) !== entry ? 'blocked' : 'ready';
  }

  inState(state) {
    const found = this.entries.filter((entry) => this.stateOf(entry) === state);
    return found.sort((one, other) => one.message.seq - other.message.seq);
  }

  get pendingCount() {
    return this.entries.filter((entry) => entry.phase === 'waiting').length;
  }

  get slotsHeld() {
    return this.entries.filter((entry) => entry.holdsSlot).length;
  }

  get hasRoom() {
    return this.slotsHeld < this.settings.maxAckPending;
  }

  get wantsMessages() {
    return this.settings.isPush || this.pulls.length > 0;
  }

  add(message) {
    const { kinds, groupBy, filter } = this.settings;
    if (kinds && !kinds.includes(message.kind)) return;
    if (filter && filter !== message.subject) return;
    const group = groupBy === 'subject' ? message.subject : message.group;
    const entry = { message, group, phase: 'delayed', deliveries: 0, wakeMs: message.dueMs };
    this.entries.push(entry);
    if (message.dueMs <= this.now) this.join(entry, message.dueMs);
  }

  join(entry, readyMs = this.now) {
    Object.assign(entry, { phase: 'waiting', readyMs, wakeMs: undefined });
    if (entry.group && !this.line.includes(entry)) this.line.push(entry);
  }

  leaveGroup(entry) {
    const wasHead = this.headOf(entry.group) === entry;
    this.line = this.line.filter((other) => other !== entry);
    const next = this.headOf(entry.group);
    if (wasHead && next) next.readyMs = this.now;
  }

  drop(entry) {
    this.entries = this.entries.filter((other) => other !== entry);
    this.leaveGroup(entry);
  }

  settle(entry) {
    this.drop(entry);
    this.stream.noteSettled(entry.message);
  }

  noteRemoved(message) {
    const entry = this.entryOf(message.seq);
    if (entry?.group && entry.phase === 'in_flight') entry.isRemoved = true;
    else if (entry) this.drop(entry);
  }

  /** The entries that may go next: several only if one step made them ready together. */
  candidates() {
    const holders = this.inState('retrying').filter((entry) => entry.wakeMs === undefined);
    let best = this.hasRoom ? [...holders, ...this.inState('ready')] : holders;
    const ranks = [
      (entry) => -entry.message.priority,
      (entry) => (entry.deliveries > 0 ? 0 : 1),
      (entry) => entry.readyMs,
    ];
    for (const rank of ranks) {
      const lowest = Math.min(...best.map(rank));
      best = best.filter((entry) => rank(entry) === lowest);
    }
    return best;
  }

  lease(entry) {
    entry.deliveries++;
    entry.consumerSeq = ++this.deliveryCount;
    Object.assign(entry, { phase: 'in_flight', holdsSlot: true, wakeMs: this.now + this.settings.ackWaitMs });
    this.highestDelivered = Math.max(this.highestDelivered, entry.message.seq);
    this.stream.noteDelivered(this, entry.message);
  }

  /** The pull whose turn it is, which then goes to the back. */
  servePull() {
    const pull = this.pulls.shift();
    if (--pull.batch > 0) this.pulls.push(pull);
    return pull;
  }

  fail(entry, delayMs) {
    const { retryMs, maxDeliver } = this.settings;
    if (entry.isRemoved) return this.drop(entry);
    if (entry.deliveries >= maxDeliver) return this.die(entry, 'max_deliver');
    const waitMs = delayMs ?? retryMs?.[Math.min(entry.deliveries, retryMs.length) - 1] ?? 0;
    Object.assign(entry, { phase: 'retrying', holdsSlot: !retryMs, wakeMs: this.now + waitMs });
    if (waitMs === 0) this.wake(entry);
  }

  terminate(entry) {
    if (entry.isRemoved || !this.settings.deadLetter) this.settle(entry);
    else this.die(entry, 'terminated');
  }

  die(entry, reason) {
    if (this.settings.deadLetter === 'move') {
      this.stream.deadLetters.push(`${this.name} ${entry.message.seq} ${reason} ${entry.deliveries}`);
      return this.settle(entry);
    }
    Object.assign(entry, { phase: 'dead', hasDied: true, holdsSlot: false, wakeMs: undefined });
    if (!this.settings.haltsGroup) this.leaveGroup(entry);
  }

  /** What happens when an entry's time comes. */
  wake(entry) {
    if (entry.phase === 'in_flight') this.fail(entry);
    else if (entry.holdsSlot) Object.assign(entry, { wakeMs: undefined, readyMs: this.now });
    else this.join(entry);
  }

  redrive(entry) {
    if (entry.phase === 'dead') entry.deliveries = 0;
    if (entry.phase === 'dead' || entry.wakeMs !== undefined) this.wake(entry);
  }

  update(changes) {
    this.settings = { ...this.settings, ...changes };
    for (const entry of [...this.entries]) {
      const awaitsRedelivery = entry.phase === 'retrying' || entry.phase === 'waiting';
      if (awaitsRedelivery && entry.deliveries >= this.settings.maxDeliver) this.die(entry, 'max_deliver');
    }
  }
}
