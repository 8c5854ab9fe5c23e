import { readFile } from 'node:fs/promises';

export const CONTENT_TYPES = {
  'index.html': 'text/html; charset=utf-8',
  'app.js': 'text/javascript; charset=utf-8',
  'app.css': 'text/css; charset=utf-8',
  'icon.svg': 'image/svg+xml',
};
export type DashboardFile = keyof typeof CONTENT_TYPES;

let bundle: Promise<Map<string, Uint8Array>> | undefined;

/** Run from its sources, the server has no built files beside it, and bundles them on first use. */
export async function readDashboardFile(name: DashboardFile): Promise<Uint8Array> {
  if (!import.meta.url.endsWith('.ts')) return readFile(new URL(`dashboard/${name}`, import.meta.url));
  const bundler = new URL('../../scripts/bundle-dashboard.mjs', import.meta.url).href;
  bundle ??= import(bundler).then((module) => module.bundleDashboard());
  return (await bundle).get(name) as Uint8Array;
}

/** Only the page's own files, and one WebSocket. Trusted types make any write of markup throw. */
export function contentSecurityPolicy(websocketUrl: string | undefined): string {
  // A policy has no way to spell an IPv6 address.
  const websocket = websocketUrl?.replace(/\[.*\]/, '*');
  return [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    `connect-src 'self'${websocket ? ` ${websocket}` : ''}`,
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ].join('; ');
}
