import { isLoopback } from './listener.ts';
import type { WebSocketSettings } from './websocket-engine.ts';

function parseUrl(text: string): URL | undefined {
  return URL.canParse(text) ? new URL(text) : undefined;
}

/** Also for schemes of apps, such as `capacitor://localhost`, whose `URL.origin` is "null". */
export function normalOrigin(text: string): string | undefined {
  const url = parseUrl(text);
  return url?.host ? `${url.protocol}//${url.host}` : undefined;
}

/**
 * A browser lets any page open a WebSocket to any server, loopback included, and only names the page's
 * origin. Other clients send none, and could send any, so there is nothing to check for them.
 */
export function refuseOrigin(
  origin: string | undefined,
  host: string | undefined,
  settings: WebSocketSettings,
  isAuthRequired: boolean,
): string | undefined {
  if (!origin) return undefined;
  const normal = normalOrigin(origin) ?? origin;
  if (
    settings.requiresSameOrigin &&
    normal !== normalOrigin(`${settings.tls ? 'https' : 'http'}://${host}`)
  ) {
    return 'same_origin is set, and the page is from another origin';
  }
  if (settings.allowedOrigins.length > 0) {
    return settings.allowedOrigins.includes(normal) ? undefined : 'the origin is not in allowed_origins';
  }
  if (isAuthRequired || isLoopback(parseUrl(origin)?.hostname ?? '')) return undefined;
  return 'without authentication only pages from loopback may connect; set websocket.allowed_origins';
}
