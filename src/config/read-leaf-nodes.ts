import type { Draft } from './draft.ts';
import type { Setting } from './setting.ts';

/** A warning and no error, since launchers write this block whether or not they use it. */
export function readLeafNodes(setting: Setting, draft: Draft): void {
  if (setting.entries().length === 0) return;
  draft.warn(
    setting,
    `"${setting.key}" has no effect: Godwit neither accepts nor opens leaf node connections`,
  );
}
