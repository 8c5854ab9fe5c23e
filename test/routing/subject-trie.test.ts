import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isValidFilter, subjectMatches } from '../../src/protocol/subjects.ts';
import { MatchStack, SubjectTrie } from '../../src/routing/subject-trie.ts';

const dotted = (...tokens) =>
  fc.array(fc.constantFrom(...tokens), { minLength: 1, maxLength: 4 }).map((parts) => parts.join('.'));

function matchesOf(trie, subject) {
  const bytes = Buffer.from(`PUB ${subject}.a.b`);
  const matches = new MatchStack();
  trie.match(bytes, 4, bytes.length - 4, matches);
  return matches.values.slice(0, matches.top).sort();
}

test('the shortcut of a recurring beginning changes no match, as filters come and go', () => {
  const filters = dotted('a', 'a', 'a', 'é', '*', '>').filter(isValidFilter);
  const subjects = dotted('a', 'a', 'a', 'é', 'c', '');
  const steps = fc.array(fc.tuple(filters, subjects, subjects), { maxLength: 12, size: 'max' });
  const property = fc.property(steps, (taken) => {
    const trie = new SubjectTrie(1);
    const nodes = new Map();
    const check = (subject) => {
      const isWhole = !subject.split('.').includes('');
      const expected = [...nodes.keys()].filter((filter) => isWhole && subjectMatches(filter, subject));
      expect(matchesOf(trie, subject)).toEqual(expected.sort());
    };
    for (const [filter, recurring, other] of taken) {
      for (let count = 0; count < 64; count++) matchesOf(trie, recurring);
      for (const subject of [recurring, other]) check(subject);
      if (nodes.has(filter)) {
        trie.clear(nodes.get(filter));
        nodes.delete(filter);
      } else nodes.set(filter, Object.assign(trie.nodeOf(Buffer.from(filter)), { value: filter }));
      for (const subject of [recurring, other]) check(subject);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
