import { execFileSync } from 'node:child_process';
import { chmodSync, rmSync } from 'node:fs';
import { writeDashboard } from './bundle-dashboard.mjs';
import { writeServer } from './bundle-server.mjs';

rmSync('dist', { recursive: true, force: true });
execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', '--emitDeclarationOnly'], {
  stdio: 'inherit',
});
execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', '-p', 'clients'], { stdio: 'inherit' });
await writeServer('dist');
await writeDashboard('dist/server/dashboard');
chmodSync('dist/cli/main.js', 0o755);
