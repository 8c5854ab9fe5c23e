import { existsSync } from 'node:fs';
import { basename, dirname, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Trial } from '../harness/trial.ts';
import type { Launch } from './child.ts';

export type Program = 'Godwit' | 'earlier Godwit' | 'nats-server';

const BUILT_MAIN = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const READY_TEXT = 'Server is ready';

export function godwitMain(): string {
  const main = resolve(process.env.GODWIT_MAIN ?? BUILT_MAIN);
  if (!existsSync(main)) throw new Error(`${main} is missing. Run npm run build, or set GODWIT_MAIN.`);
  return main;
}

function earlierMain(): string {
  const main = process.env.GODWIT_EARLIER_MAIN;
  if (!main || !existsSync(main)) throw new Error("Set GODWIT_EARLIER_MAIN to another build's cli/main.js.");
  return main;
}

export function launchOf(trial: Trial, program: Program, configPath: string): Launch {
  if (program === 'nats-server') {
    const command = [process.env.NATS_SERVER ?? 'nats-server', '-c', configPath];
    return { command, readyText: READY_TEXT, advice: 'Put nats-server on PATH, or set NATS_SERVER.' };
  }
  const { profilePath } = trial.settings;
  const profileFlags = profilePath
    ? [
        '--cpu-prof',
        `--cpu-prof-dir=${dirname(profilePath)}`,
        `--cpu-prof-name=${basename(profilePath)}.cpuprofile`,
      ]
    : [];
  const main = program === 'Godwit' ? godwitMain() : earlierMain();
  const command = [process.execPath, ...profileFlags, main, '-c', configPath];
  return {
    command,
    readyText: READY_TEXT,
    advice: 'Node could not be started.',
    stopsCleanly: !!profilePath,
  };
}
