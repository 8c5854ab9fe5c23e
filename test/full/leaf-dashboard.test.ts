import { test } from 'vitest';
import { startPair } from '../links/linked.ts';
import { eventually, useChromium } from './dashboard-page.ts';

const open = useChromium();

test('the overview shows a link, and why it is down', async () => {
  const { hub, leaf } = await startPair({ top: 'server_name: centre' });
  const { page } = await open(leaf);
  const links = () => page.getByRole('region', { name: 'Links' }).textContent();
  await eventually(links).toMatch(/leaf, outbound\s*Up centre/);
  await hub.close();
  await eventually(links).toMatch(/Down .*ECONNREFUSED/);
});
