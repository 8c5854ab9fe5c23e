import { type AccountSettings, GLOBAL_ACCOUNT } from '../routing/account-settings.ts';
import { type ImportPlan, planImports } from '../routing/import-plan.ts';
import { SubjectMappings } from '../routing/subject-mappings.ts';
import type { Random } from '../support/random.ts';
import type { AccessSettings } from './access-settings.ts';
import { Logins } from './logins.ts';

export interface AccountRules {
  readonly settings: AccountSettings;
  readonly mappings: SubjectMappings | undefined;
}

/** Access settings, checked and ready to use. */
export interface Access {
  readonly logins: Readonly<Record<'tcp' | 'websocket', Logins>>;
  /** The global account comes first. */
  readonly accounts: ReadonlyMap<string, AccountRules>;
  readonly imports: readonly ImportPlan[];
}

/** Throws an `Error` that says what is wrong with them. */
export function checkAccess(settings: AccessSettings, random: Random = () => 0): Access {
  const { accounts: listed = [], websocket = {} } = settings;
  const accounts = new Map<string, AccountRules>();
  accounts.set(GLOBAL_ACCOUNT, { settings: { name: GLOBAL_ACCOUNT }, mappings: undefined });
  for (const account of listed) {
    const mappings = account.mappings?.length ? new SubjectMappings(account.mappings, random) : undefined;
    accounts.set(account.name, { settings: account, mappings });
  }
  if (new Set(listed.map(({ name }) => name)).size < listed.length)
    throw new Error('an account is listed twice');
  for (const { name, nkey, account = GLOBAL_ACCOUNT } of [
    ...(settings.users ?? []),
    ...(websocket.users ?? []),
  ]) {
    if (!accounts.has(account))
      throw new Error(`user "${name ?? nkey}" is in the unknown account "${account}"`);
  }
  const base = websocket.token || websocket.users?.length ? websocket : settings;
  const websocketLogins = {
    token: base.token,
    users: base.users,
    noAuthUser: websocket.noAuthUser ?? base.noAuthUser,
    timeoutMs: websocket.timeoutMs ?? settings.timeoutMs,
  };
  return {
    logins: { tcp: new Logins(settings, 'STANDARD'), websocket: new Logins(websocketLogins, 'WEBSOCKET') },
    accounts,
    imports: planImports(listed),
  };
}
