import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ServerSettings } from '../config/server-settings.ts';
import type { Urls } from './listeners.ts';

/** The pid file and the ports file, through which launchers find a server. */
export class ProcessFiles {
  readonly #written = new Set<string>();

  write({ pidFile, portsFileDirectory }: ServerSettings, urls: Urls): void {
    if (pidFile) this.#writeWhole(pidFile, String(process.pid));
    if (!portsFileDirectory) return;
    const ports = {
      nats: urls.client ? [urls.client] : undefined,
      monitoring: urls.monitoring && [urls.monitoring],
      websocket: urls.websocket && [urls.websocket],
    };
    // Launchers look for this name, whatever the program is called.
    this.#writeWhole(join(portsFileDirectory, `nats-server_${process.pid}.ports`), JSON.stringify(ports));
  }

  remove(): void {
    for (const file of this.#written) rmSync(file, { force: true });
    this.#written.clear();
  }

  /** A launcher that polls never sees half a file. */
  #writeWhole(file: string, text: string): void {
    const partial = `${file}.${process.pid}.partial`;
    try {
      writeFileSync(partial, text, { flag: 'wx' });
      renameSync(partial, file);
    } catch (error) {
      throw new Error(`cannot write ${file}: ${(error as NodeJS.ErrnoException).code}`, { cause: error });
    }
    this.#written.add(file);
  }
}
