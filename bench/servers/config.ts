import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { type Address, LOOPBACK } from '../load/transports.ts';

export const CREDENTIALS = { user: 'bench', pass: 'bench' };

/** All that a row may change. Everything else is each server's default. */
export interface ServerSettings {
  transport?: Address['transport'];
  permissions?: boolean;
  /** Makes nats-server sync before it confirms a write, as Godwit does by default. */
  syncAlways?: boolean;
}

export function certificatePath(directory: string): string {
  return join(directory, 'certificate.pem');
}

function makeTlsBlock(directory: string): string {
  const keyPath = join(directory, 'key.pem');
  const request = `req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=bench -addext subjectAltName=IP:${LOOPBACK}`;
  execFileSync('openssl', [...request.split(' '), '-keyout', keyPath, '-out', certificatePath(directory)], {
    stdio: 'pipe',
  });
  return `tls { cert_file: "${certificatePath(directory)}", key_file: "${keyPath}" }`;
}

function permissionsBlock(): string {
  const rule = '{ allow: ["orders.>", "audit.*", "_INBOX.>"], deny: ["orders.secret.>"] }';
  const user = `user: ${CREDENTIALS.user}, password: ${CREDENTIALS.pass}`;
  return `authorization { users: [{ ${user}, permissions: { publish: ${rule}, subscribe: ${rule} } }] }`;
}

/** Both servers read the same format. */
export function makeConfig(
  directory: string,
  { transport, permissions, syncAlways }: ServerSettings,
): string {
  return [
    `host: "${LOOPBACK}"`,
    'port: -1',
    `jetstream { store_dir: "${join(directory, 'store')}"${syncAlways ? ', sync_interval: always' : ''} }`,
    transport === 'websocket' ? `websocket { host: "${LOOPBACK}", port: -1, no_tls: true }` : '',
    transport === 'tls' ? makeTlsBlock(directory) : '',
    permissions ? permissionsBlock() : '',
  ].join('\n');
}
