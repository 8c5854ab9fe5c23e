import { expect, it } from 'vitest';
import { HashIndex, hashNumber } from '../../src/support/hash-index.ts';

function holds(index, key) {
  for (let found = index.first(hashNumber(key >> 1)); found >= 0; found = index.next())
    if (found === key) return true;
  return false;
}

// Two keys share each hash, and there are enough of them to split the index and fill a bulk load's buffers.
it.each(['insert', 'insertLater'])('the hash index finds what %s put in, until it is removed', (method) => {
  const count = 1_200_000;
  const index = new HashIndex();
  for (let key = 0; key < count; key++) index[method](hashNumber(key >> 1), key);
  index.settle();
  for (let key = 0; key < count; key++) if (key % 20 !== 0) index.remove(hashNumber(key >> 1), key);
  let mistakes = 0;
  for (let key = 0; key < count; key++) if (holds(index, key) !== (key % 20 === 0)) mistakes++;
  expect(mistakes).toBe(0);
});
