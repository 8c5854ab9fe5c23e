import { expect, it } from 'vitest';
import { Flags } from '../../src/config/flags.ts';
import { loadSettings } from '../../src/config/load-settings.ts';
import { runGodwit, writeConfig } from '../support/servers.ts';

const URL = 'postgres://godwit:secret@127.0.0.1/orders';

function journalOf(text, words = []) {
  const override = (draft) => new Flags(words).applyTo(draft);
  return loadSettings({ configFile: writeConfig(text), override }).jetstream?.journalUrl;
}

it('takes the journal from the flag before the key, and has none by default', () => {
  const socket = 'postgresql://godwit@/orders?host=/run/postgresql';
  expect(journalOf('jetstream: enabled')).toBeUndefined();
  expect(journalOf(`jetstream { journal: "${URL}" }`)).toBe(URL);
  expect(journalOf(`jetstream { journal: "${URL}" }`, ['--journal', socket])).toBe(socket);
});

it.each([
  ['', ['--journal', URL], /needs JetStream/],
  ['', ['-js', '--journal', URL.replace('postgres', 'mysql')], /takes a URL/],
  [`jetstream { journal: "${URL.replace('.1/', '.1:port/')}" }`, [], /takes a URL/],
  [`jetstream { journal: "${URL}", sync_interval: never }`, [], /sync_interval: never/],
])('refuses %s %j without showing the password', (text, words, problem) => {
  expect(() => journalOf(text, words)).toThrow(problem);
  expect(() => journalOf(text, words)).not.toThrow(/secret/);
});

it('reads GODWIT_JOURNAL', { timeout: 60_000 }, async () => {
  const env = { GODWIT_JOURNAL: URL };
  const [alone, withJetStream] = await Promise.all([
    runGodwit(['-t'], { env }),
    runGodwit(['-t', '-js'], { env }),
  ]);
  expect(alone).toMatchObject({ code: 1, stderr: expect.stringMatching(/GODWIT_JOURNAL.*needs JetStream/) });
  expect(withJetStream.code).toBe(0);
  expect(alone.stderr + withJetStream.stderr).not.toContain('secret');
});
