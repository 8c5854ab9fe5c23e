import { jsonReply, type Reply, type RouteRequest } from './route.ts';

const UNAVAILABLE = 503;

export function healthz({ server, query }: RouteRequest): Reply {
  const needsJetStream = query.flag('js-enabled-only') || query.flag('js-enabled');
  const error =
    server.healthProblem() ?? (needsJetStream && !server.jetstream ? 'JetStream is off' : undefined);
  if (error === undefined) return jsonReply({ status: 'ok' });
  return jsonReply({ status: 'unavailable', status_code: UNAVAILABLE, error }, UNAVAILABLE);
}
