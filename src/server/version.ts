import { GODWIT_VERSION } from '../support/version.ts';

/** Clients turn features on by this, and some stall unless it is semver. */
export const ADVERTISED_VERSION = `2.14.5-godwit.${GODWIT_VERSION}`;
