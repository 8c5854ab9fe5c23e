import { isIP } from 'node:net';

/** The host of a Host header or an origin, as a URL spells it: lower case, IPv6 in brackets. */
export function hostnameOf(authority: string): string | undefined {
  const url = authority.includes('://') ? authority : `http://${authority}`;
  return URL.canParse(url) ? new URL(url).hostname : undefined;
}

/**
 * Stops DNS rebinding: a web page that points its own name at 127.0.0.1 arrives with that name as Host.
 * A port that listens beyond loopback is reached by names that only its operator knows, so it takes any.
 */
export function isHostAllowed(
  hostHeader: string | undefined,
  listenHost: string,
  allowedOrigins: readonly string[],
): boolean {
  if (hostHeader === undefined || !/^(localhost|::1|(::ffff:)?127\.[\d.]+)$/i.test(listenHost)) return true;
  const hostname = hostnameOf(hostHeader);
  if (hostname === undefined) return false;
  if (/(^|\.)localhost$/.test(hostname) || hostname.startsWith('[') || isIP(hostname) !== 0) return true;
  return allowedOrigins.some((origin) => hostnameOf(origin) === hostname);
}
