import type { PermissionSettings, SubjectRules } from '../auth/access-settings.ts';
import { isValidFilter } from '../protocol/subjects.ts';
import type { Setting } from './setting.ts';

export function readSubject(setting: Setting): string {
  const subject = setting.text();
  return isValidFilter(subject) ? subject : setting.fail(`has "${subject}", which is not a valid subject`);
}

function readRuleList(setting: Setting, mostWords: number): string[] {
  return setting.list().map((item) => {
    const words = item.text().trim().split(/\s+/);
    if (words.length > mostWords || !words.every(isValidFilter)) {
      item.fail(`has "${item.text()}", which is not a valid subject`);
    }
    return words.join(' ');
  });
}

/** A rule for subscribing may have a second word, the queue group. */
function readRules(setting: Setting, mostWords: number): SubjectRules {
  if (!setting.isMap) return { allow: readRuleList(setting, mostWords) };
  const rules: SubjectRules = {};
  setting.read({
    allow: (allow) => (rules.allow = readRuleList(allow, mostWords)),
    deny: (deny) => (rules.deny = readRuleList(deny, mostWords)),
  });
  return rules;
}

function readAllowResponses(setting: Setting): PermissionSettings['allowResponses'] {
  if (!setting.isMap) return setting.boolean() ? {} : undefined;
  const responses: PermissionSettings['allowResponses'] = {};
  // Below zero is without limit, and zero is the default.
  setting.read({
    'max max_msgs max_messages max_responses': (max) => {
      const count = max.integer(Number.NEGATIVE_INFINITY);
      responses.maxMessages = count < 0 ? Number.POSITIVE_INFINITY : count || undefined;
    },
    'expires expiration ttl': (expires) => {
      const isEndless = /^-\d/.test(expires.text());
      responses.expiresMs = isEndless ? Number.POSITIVE_INFINITY : expires.durationMs() || undefined;
    },
  });
  return responses;
}

export function readPermissions(setting: Setting): PermissionSettings {
  const permissions: PermissionSettings = {};
  setting.read({
    'publish pub import': (rules) => (permissions.publish = readRules(rules, 1)),
    'subscribe sub export': (rules) => (permissions.subscribe = readRules(rules, 2)),
    'allow_responses publish_allow_responses': (allow) =>
      (permissions.allowResponses = readAllowResponses(allow)),
  });
  return permissions;
}
