import { expect, test } from 'vitest';
import { SubjectTransform } from '../../src/protocol/subject-transform.ts';
import { subjectMatches } from '../../src/protocol/subjects.ts';

test.each([
  ['a', 'b', 'a', 'b'],
  ['', 'old.>', 'a.b', 'old.a.b'],
  ['a.*.*.>', 'z.$2.{{ wildcard(1) }}.>', 'a.b.c.d.e', 'z.c.b.d.e'],
  ['*', '{{splitFromLeft(1,3)}}', '12345', '123.45'],
  ['*', '{{SplitFromRight(1, 3)}}', '12345', '12.345'],
  ['*', '{{splitFromLeft(1,9)}}', '12345', '12345'],
  ['*', '{{sliceFromLeft(1,2)}}.end', '12345', '12.34.5.end'],
  ['*', '{{sliceFromRight(1,2)}}', '12345', '1.23.45'],
  ['*', '{{sliceFromRight(1,2)}}', '1234', '12.34'],
  ['*', '{{split(1,-)}}', '-a--b-', 'a.b'],
  ['*', '{{left(1,2)}}.{{right(1,2)}}', '12345', '12.45'],
  // The FNV-1a hash of "a" is 3826002220, and of "foobar" 3214735720.
  ['x.*', 'x.{{partition(1000,1)}}', 'x.a', 'x.220'],
  ['*.*', '{{partition(1000,1,2)}}', 'foo.bar', '720'],
  ['foobar', '{{partition(1000)}}', 'foobar', '720'],
  ['a', 'a.{{random(10)}}', 'a', 'a.5'],
])('%s to %s maps %s to %s', (source, destination, subject, result) => {
  const transform = new SubjectTransform(source, destination, () => 0.5);
  expect(transform.apply(subject)).toBe(result);
  expect(subjectMatches(transform.destinationFilter, result)).toBe(true);
});

test('leaves out a subject that does not match', () => {
  expect(new SubjectTransform('a.*', 'b.$1', Math.random).apply('a.b.c')).toBeUndefined();
});

test.each([
  ['a..b', 'c', /invalid mapping source/],
  ['a.*', 'b.*', /invalid subject/],
  ['a.>', 'b', /invalid subject/],
  ['a', 'b.>', /invalid subject/],
  ['a', 'b c', /invalid subject/],
  ['a.*', 'b.$2', /out of range/],
  ['a.*', 'b.{{wildcard(0)}}', /out of range/],
  ['a.*', 'b.{{shout(1)}}', /unknown function/],
  ['a.*', 'b.{{left(1)}}', /not enough/],
  ['a.*', 'b.{{wildcard(1,1)}}', /too many/],
  ['a.*', 'b.{{partition(x,1)}}', /argument is invalid/],
])('refuses %s to %s', (source, destination, error) => {
  expect(() => new SubjectTransform(source, destination, Math.random)).toThrow(error);
});
