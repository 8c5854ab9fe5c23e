import { Message } from '../protocol/message.ts';
import { filtersOverlap } from '../protocol/subjects.ts';
import type { AccountSettings } from '../routing/account-settings.ts';
import { internalOrigin, listen, type SubjectSpace } from '../routing/subject-space.ts';

const API_SUBJECTS = '$JS.API.>';
const NOT_ENABLED = Buffer.from(
  JSON.stringify({ error: { code: 503, err_code: 10039, description: 'JetStream not enabled for account' } }),
);

/** Such an account gets its answers from the one that it imports from. */
export function importsApi(account: AccountSettings | undefined): boolean {
  const imports = account?.imports ?? [];
  return imports.some(
    ({ kind, subject, to = subject }) => kind === 'service' && filtersOverlap(to, API_SUBJECTS),
  );
}

/** Tells an account that JetStream is there, but not for it. Returns a function that stops. */
export function refuseApi(space: SubjectSpace): () => void {
  return listen(space, API_SUBJECTS, (request) => {
    const subject = request.reply();
    if (subject) space.publish(Message.of({ subject, payload: NOT_ENABLED }), internalOrigin);
  });
}
