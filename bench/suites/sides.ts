import { type Row, rate, type Sample, type Side } from '../harness/row.ts';
import type { ServerSettings } from '../servers/config.ts';
import type { Program } from '../servers/programs.ts';
import { Server } from '../servers/server.ts';

export type Workload = (server: Server) => Promise<Sample>;

/** Each run gets a new server. */
export function on(program: Program, workload: Workload, settings?: ServerSettings): Side {
  return {
    label: program,
    run: async (trial) => workload(await new Server(trial, program, settings).start()),
  };
}

export function onGodwit(label: string, workload: Workload): Side {
  return { ...on('Godwit', workload), label };
}

export function onBoth(workload: Workload, settings?: ServerSettings): [Side, Side] {
  return [on('Godwit', workload, { ...settings, syncAlways: false }), on('nats-server', workload, settings)];
}

/** A row whose one figure is Godwit's rate over nats-server's. */
export function race(
  name: string,
  title: string,
  atLeast: number,
  workload: Workload,
  settings?: ServerSettings,
): Row {
  return { name, title, figures: [rate({ atLeast })], sides: onBoth(workload, settings) };
}
