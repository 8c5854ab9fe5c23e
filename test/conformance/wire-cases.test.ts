import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, it } from 'vitest';
import { startServer } from '../../src/index.ts';
import { startServerProcess } from '../support/servers.ts';
import { loadCases } from './case-format.ts';
import { Replayer } from './replayer.ts';

const silentLog = { debug() {}, info() {}, warn() {}, error() {} };

// Cleans up after itself, since test/support cannot tell concurrent tests apart.
async function playEmbedded({ config = '', steps }) {
  const directory = mkdtempSync(join(tmpdir(), 'godwit-test-'));
  const options = {
    port: 0,
    config: join(directory, 'server.conf'),
    storeDirectory: join(directory, 'store'),
  };
  writeFileSync(options.config, config);
  let server = await startServer({ ...options, log: silentLog });
  const target = {
    port: server.port,
    async restart() {
      await server.close();
      server = await startServer({ ...options, log: silentLog });
      target.port = server.port;
    },
  };
  try {
    await new Replayer(target).play(steps);
  } finally {
    await server.close();
    rmSync(directory, { recursive: true });
  }
}

async function playAsProcess({ config, steps }) {
  let server = await startServerProcess({ configText: config });
  const target = {
    port: server.port,
    async restart(how) {
      await server.stop(how === 'kill' ? 'SIGKILL' : 'SIGTERM');
      server = await startServerProcess({ configText: config, storeDirectory: server.storeDirectory });
      target.port = server.port;
    },
  };
  await new Replayer(target).play(steps);
}

describe.each(['core.json', 'jetstream.json'])('the wire cases of %s', (file) => {
  for (const wireCase of loadCases(file)) {
    if (wireCase.steps.some((step) => step.restart === 'kill'))
      it(wireCase.name, () => playAsProcess(wireCase));
    else it.concurrent(wireCase.name, () => playEmbedded(wireCase));
  }
});
