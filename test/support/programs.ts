import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { accessSync, constants, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { type Browser, chromium } from 'playwright-core';

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

/** The program that `variable` names, or else the first of `names` on PATH or in `folders`. */
export function findProgram(variable: string, names: string[], folders: string[] = []): string {
  const chosen = process.env[variable];
  const searched = [...(process.env.PATH ?? '').split(delimiter), ...folders];
  const candidates = chosen
    ? [chosen]
    : names.flatMap((name) => searched.map((folder) => join(folder, name)));
  const found = candidates.find(isExecutable);
  if (found) return found;
  throw new Error(
    chosen
      ? `${variable} is ${chosen}, which is not a program`
      : `This test needs ${names[0]}: install it, or set ${variable} to its path`,
  );
}

export const findNatsServer = () => findProgram('NATS_SERVER', ['nats-server'], ['/usr/sbin']);

export const findChromium = () => findProgram('CHROMIUM', ['chromium', 'chromium-browser', 'google-chrome']);

export function launchChromium(): Promise<Browser> {
  return chromium.launch({
    executablePath: findChromium(),
    args: [
      '--disable-background-networking',
      '--disable-component-update',
      '--disable-sync',
      '--disable-quic',
      '--no-first-run',
    ],
  });
}

export interface RunningProgram {
  /** Both output streams so far. */
  output(): string;
  /** Rejects with the output if the program ends without printing it. */
  waitFor(pattern: RegExp): Promise<RegExpMatchArray>;
  exited: Promise<number | null>;
  stop(signal?: NodeJS.Signals): Promise<number | null>;
}

export function startProgram(
  program: string,
  args: string[],
  options: { cwd?: string; env?: NodeJS.ProcessEnv; uid?: number; gid?: number } = {},
): RunningProgram {
  const child = spawn(program, args, { ...options, stdio: ['ignore', 'pipe', 'pipe'] });
  const exited = once(child, 'close').then(([code]) => code as number | null);
  let output = '';
  let wakers: (() => void)[] = [];
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('utf8').on('data', (text) => {
      output += text;
      for (const wake of wakers) wake();
      wakers = [];
    });
  }
  return {
    exited,
    output: () => output,
    async waitFor(pattern) {
      for (let hasEnded = false; ; ) {
        const match = output.match(pattern);
        if (match) return match;
        if (hasEnded) throw new Error(`${program} ended without printing ${pattern}:\n${output}`);
        const printed = new Promise<boolean>((resolve) => wakers.push(() => resolve(false)));
        hasEnded = await Promise.race([printed, exited.then(() => true)]);
      }
    },
    stop(signal = 'SIGTERM') {
      child.kill(signal);
      return exited;
    },
  };
}

export interface NatsServer {
  url: string;
  port: number;
  stop(): Promise<void>;
}

/** A stock nats-server with JetStream, on loopback and a throwaway store. Later flags override earlier ones. */
export async function startNatsServer(flags: string[] = []): Promise<NatsServer> {
  const program = findNatsServer();
  const directory = mkdtempSync(join(tmpdir(), 'godwit-nats-'));
  const server = startProgram(program, ['-a', '127.0.0.1', '-p', '-1', '-js', '-sd', directory, ...flags]);
  const stop = async () => {
    await server.stop('SIGKILL');
    rmSync(directory, { recursive: true, force: true });
  };
  try {
    const [, port] = await server.waitFor(/client connections on [\d.]+:(\d+)[\s\S]*Server is ready/);
    return { url: `nats://127.0.0.1:${port}`, port: Number(port), stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
