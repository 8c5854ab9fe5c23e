/** A source of numbers in [0, 1). Passed in, so that a simulation can be replayed from its seed. */
export type Random = () => number;

const ID_ALPHABET = '0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz';

export function randomUint32(random: Random): number {
  return Math.floor(random() * 2 ** 32);
}

/** Letters and digits, for names that must not collide. Not for secrets. */
export function randomId(random: Random, length = 22): string {
  let id = '';
  while (id.length < length) id += ID_ALPHABET[Math.floor(random() * ID_ALPHABET.length)];
  return id;
}
