import { MsgHdrsImpl } from '@nats-io/nats-core';
import { type Command, Option } from 'commander';
import { CommandError, EXIT } from './command-error.ts';
import { type Cell, countOf, printableBytes, table } from './format.ts';
import { contentAsJson } from './message-view.ts';
import { choice, parseCount, parseSequences } from './option-parsers.ts';
import { ProgressBar } from './progress-bar.ts';
import { findQueue, reportOn, STATES } from './queue-lookup.ts';
import { addClientCommand, type Session } from './session.ts';
import { confirm, type Terminal } from './terminal.ts';

interface Selection {
  state?: (typeof STATES)[number];
  seq?: number[];
  selector?: string;
  limit?: number;
  after?: number;
}

interface Browsed {
  seq: number;
  subject: string;
  hdrs?: string;
  data?: string;
  state: string;
  deliveries?: number;
  priority: number;
  group?: string;
  due?: string;
  reason?: string;
  truncated?: boolean;
}

const PAGE_SIZE = 100;
const PREVIEW_CHARACTERS = 60;

export function addQueueContentCommands(queue: Command, terminal: Terminal): void {
  const selector = (): Option => new Option('--selector <expression>', 'only messages whose headers match');
  const withSelection = (command: Command): Command =>
    command
      .option('--seq <list>', 'only these sequences, with commas between', parseSequences)
      .addOption(selector())
      .option('--limit <n>', 'at most this many', parseCount);

  addClientCommand(queue, terminal, {
    usage: 'browse <stream> [queue]',
    summary: 'list unsettled messages, changing nothing',
    examples: [
      'queue browse emails --state dead',
      `queue browse ORDERS heavy --selector "region = 'eu'" --json`,
    ],
    run: browse,
  })
    .addOption(choice('--state <state>', 'only messages in this state', [...STATES]))
    .addOption(selector())
    .option('--after <sequence>', 'start past this one', parseCount)
    .option('--limit <n>', 'at most this many', parseCount, 50);

  withSelection(
    addClientCommand(queue, terminal, {
      usage: 'redrive <stream> [queue]',
      summary: 'make dead, delayed or retrying messages ready',
      examples: [
        'queue redrive emails',
        'queue redrive emails --state delayed --seq 7,9',
        'queue redrive DEAD --moved',
      ],
      run: redrive,
    }),
  )
    .addOption(choice('--state <state>', 'the default is dead', ['dead', 'delayed', 'retrying']))
    .addOption(
      new Option(
        '--moved',
        'send dead letters that were moved to this stream back where they came from',
      ).conflicts('state'),
    );

  withSelection(
    addClientCommand(queue, terminal, {
      usage: 'discard <stream> [queue]',
      summary: 'drop dead messages',
      examples: ['queue discard emails --seq 7 --force'],
      run: discard,
    }),
  ).option('-f, --force', 'do not ask');

  addClientCommand(queue, terminal, {
    usage: 'cancel <stream>',
    summary: 'remove a message that no queue has been handed yet',
    examples: ['queue cancel emails --id reminder-7', 'queue cancel emails --seq 12'],
    run: cancel,
  })
    .option('--seq <sequence>', "the message's sequence", parseCount)
    .addOption(new Option('--id <id>', 'the id it was published with').conflicts('seq'));
}

async function browse(session: Session, args: string[], options: Selection): Promise<void> {
  session.requireGodwit('browse');
  const { stream_name: stream, name } = await findQueue(session, args);
  const { state, selector, limit = PAGE_SIZE } = options;
  const messages: Browsed[] = [];
  let { after } = options;
  do {
    const query = { state, selector, after, limit: Math.min(limit - messages.length, PAGE_SIZE) };
    const page = await session.request<{ messages?: Browsed[]; next?: number }>(
      `GODWIT.BROWSE.${stream}.${name}`,
      query,
    );
    messages.push(...(page.messages ?? []));
    after = page.next;
  } while (after && messages.length < limit);

  const titles = ['SEQ', 'STATE', 'ATTEMPTS', 'PRIORITY', 'GROUP', 'SUBJECT', 'DUE OR REASON', 'BODY'];
  session.print(
    messages.map(browsedAsJson),
    messages.length > 0 ? table(titles, messages.map(browsedRow)) : 'No such messages.',
  );
  if (after) session.remark(`There may be more: --after ${after}`);
}

function browsedAsJson({ hdrs, data = '', ...rest }: Browsed): object {
  const headers = hdrs ? MsgHdrsImpl.decode(Buffer.from(hdrs, 'base64')) : undefined;
  const content = contentAsJson(Buffer.from(data, 'base64'), headers);
  return { ...rest, ...content, ...(rest.truncated && { data: undefined }) };
}

function browsedRow(message: Browsed): Cell[] {
  const { seq, state, deliveries = 0, priority, group, subject, due, reason, data = '' } = message;
  const body = message.truncated ? '(too large to list)' : printableBytes(Buffer.from(data, 'base64'));
  const why = reason ? preview(reason) : due;
  return [String(seq), state, deliveries, priority, group, subject, why, preview(body)];
}

function preview(text: string): string {
  return text.length > PREVIEW_CHARACTERS ? `${text.slice(0, PREVIEW_CHARACTERS)}…` : text;
}

async function redrive(
  session: Session,
  args: string[],
  options: Selection & { moved?: boolean },
): Promise<void> {
  session.requireGodwit('redrive');
  let count: number;
  if (options.moved) {
    if (args.length > 1) throw new CommandError(EXIT.usage, '--moved takes a stream and no queue');
    const { state } = await session.manager.streams.info(args[0]);
    count = await actOnSelection(session, `REDRIVE.${args[0]}`, options, state.messages);
  } else {
    const { stream, queue, stats } = await reportOn(session, await findQueue(session, args));
    count = await actOnSelection(
      session,
      `REDRIVE.${stream}.${queue}`,
      options,
      stats[options.state ?? 'dead'],
    );
  }
  session.print({ count }, `Redrove ${countOf(count, 'message')}`);
}

async function discard(
  session: Session,
  args: string[],
  options: Selection & { force?: boolean },
): Promise<void> {
  session.requireGodwit('discard');
  const { stream, queue, stats } = await reportOn(session, await findQueue(session, args));
  const which =
    options.seq || options.selector || options.limit
      ? 'the chosen dead messages'
      : countOf(stats.dead ?? 0, 'dead message');
  await confirm(session.terminal, `discard ${which} of ${queue}`, options.force);
  const count = await actOnSelection(session, `DISCARD.${stream}.${queue}`, options, stats.dead);
  session.print({ count }, `Discarded ${countOf(count, 'message')}`);
}

/** The server does a bounded amount per request, and says where to go on. */
async function actOnSelection(
  session: Session,
  operation: string,
  selection: Selection,
  candidates = 0,
): Promise<number> {
  const { seq: seqs, selector, state, limit = Infinity } = selection;
  const progress = new ProgressBar(
    session.terminal.errors,
    'messages',
    Math.min(candidates, seqs?.length ?? limit, limit),
  );
  let total = 0;
  let after: number | undefined;
  try {
    do {
      progress.update(total);
      const body = { seqs, selector, state, after, limit: selection.limit && limit - total };
      const { count, next } = await session.request<{ count: number; next?: number }>(
        `GODWIT.${operation}`,
        body,
      );
      total += count;
      after = next;
    } while (after && total < limit);
  } finally {
    progress.clear();
  }
  return total;
}

async function cancel(
  session: Session,
  [stream]: string[],
  { seq, id }: { seq?: number; id?: string },
): Promise<void> {
  if (seq === undefined && id === undefined)
    throw new CommandError(EXIT.usage, 'say which message, by --seq or --id');
  session.requireGodwit('cancel');
  const { cancelled, reason } = await session.request<{ cancelled: boolean; reason?: string }>(
    `GODWIT.CANCEL.${stream}`,
    { seq, msg_id: id },
  );
  if (cancelled || session.isJson) session.print({ cancelled, reason }, 'Cancelled');
  if (!cancelled)
    throw new Error(
      `not cancelled: ${reason === 'delivered' ? 'a queue has been handed it' : 'there is no such message'}`,
    );
}
