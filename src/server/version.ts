import { readFileSync } from 'node:fs';

export const GODWIT_VERSION: string = JSON.parse(
  readFileSync(new URL('../../package.json', import.meta.url), 'utf8'),
).version;

/** Clients turn features on by this, and some stall unless it is semver. */
export const ADVERTISED_VERSION = `2.14.5-godwit.${GODWIT_VERSION}`;
