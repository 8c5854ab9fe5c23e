import { execFileSync } from 'node:child_process';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { findProgram, startProgram } from './programs.ts';

const DEBIAN_VERSIONS = '/usr/lib/postgresql';

/** PostgreSQL refuses to run as root. */
function unprivilegedUser() {
  if (process.getuid?.() !== 0) return undefined;
  const idOf = (flag: string) => Number(execFileSync('id', [flag, 'postgres']));
  return { uid: idOf('-u'), gid: idOf('-g') };
}

/** A throwaway database that listens on a socket in its own folder, and on no port. */
export async function startPostgres() {
  const versions = existsSync(DEBIAN_VERSIONS) ? readdirSync(DEBIAN_VERSIONS) : [];
  const postgres = findProgram(
    'POSTGRES',
    ['postgres'],
    versions.map((version) => join(DEBIAN_VERSIONS, version, 'bin')),
  );
  const directory = mkdtempSync(join(tmpdir(), 'godwit-postgres-'));
  const user = unprivilegedUser();
  if (user) chownSync(directory, user.uid, user.gid);
  const options = { ...user, cwd: directory };
  execFileSync(
    join(dirname(postgres), 'initdb'),
    ['-D', 'data', '-U', 'test', '-A', 'trust', '--no-sync', '--locale=C'],
    options,
  );
  const launch = async () => {
    const program = startProgram(postgres, ['-D', 'data', '-k', directory, '-h', ''], options);
    await program.waitFor(/ready to accept connections/);
    return program;
  };
  let server = await launch();
  return {
    socketPath: join(directory, '.s.PGSQL.5432'),
    /** Stops it without a shutdown checkpoint, as a crash would, and starts it again. */
    async restart(meanwhile = async () => {}) {
      await server.stop('SIGQUIT');
      await meanwhile();
      server = await launch();
    },
    url: `postgres://test@/postgres?host=${directory}`,
    async stop() {
      await server.stop('SIGINT');
      rmSync(directory, { recursive: true, force: true });
    },
  };
}
