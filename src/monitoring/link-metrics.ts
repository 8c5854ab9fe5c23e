import { Counter, Gauge, type Registry } from 'prom-client';
import type { LinkStatus } from '../links/link-status.ts';

const METRICS: [name: string, help: string, read: (link: LinkStatus) => number | undefined][] = [
  ['godwit_link_up', '1 while the link is up', (link) => Number(link.isUp)],
  ['godwit_link_reconnects_total', 'Times that the link came up again', (link) => link.reconnects],
  ['godwit_link_rtt_seconds', 'The latest round trip', ({ rttMs }) => rttMs && rttMs / 1000],
  ['godwit_link_received_messages_total', 'Messages from the other server', (link) => link.inMessages],
  ['godwit_link_received_bytes_total', 'Bytes in messages from the other server', (link) => link.inBytes],
  ['godwit_link_sent_messages_total', 'Messages to the other server', (link) => link.outMessages],
  ['godwit_link_sent_bytes_total', 'Bytes in messages to the other server', (link) => link.outBytes],
];

export function addLinkMetrics(registry: Registry, links: readonly LinkStatus[]): void {
  if (links.length === 0) return;
  for (const [name, help, read] of METRICS) {
    const settings = { name, help, labelNames: ['kind', 'account', 'link'], registers: [registry] };
    const metric = name.endsWith('_total') ? new Counter(settings) : new Gauge(settings);
    for (const link of links) {
      const value = read(link);
      if (value !== undefined) metric.inc({ kind: link.kind, account: link.account, link: link.name }, value);
    }
  }
}
