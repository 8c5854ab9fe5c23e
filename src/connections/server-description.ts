import type { HubState } from './hub-state.ts';

/** The `server` field of what the server reports to a client. */
export function describeServer({ info, clock }: HubState): object {
  return {
    name: info.server_name,
    host: info.host,
    id: info.server_id,
    ver: info.version,
    domain: info.domain,
    jetstream: info.jetstream === true,
    time: new Date(clock.wallMs()).toISOString(),
  };
}
