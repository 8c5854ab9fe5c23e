import { headerValue, parseHeaders } from './headers.ts';

/** The level of the JetStream API that is served, and the nats-server release that defines it. */
export const API_LEVEL = 4;
export const API_VERSION = '2.14.5';

/** False when a request says that it needs a newer server. */
export function meetsRequiredLevel(headerBlock: Buffer): boolean {
  if (headerBlock.length === 0) return true;
  const required = headerValue(parseHeaders(headerBlock), 'Nats-Required-Api-Level');
  return !required || (/^[+-]?\d+$/.test(required) && Number(required) <= API_LEVEL);
}
