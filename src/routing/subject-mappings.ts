import type { Message } from '../protocol/message.ts';
import { SubjectTransform } from '../protocol/subject-transform.ts';
import { hasWildcard } from '../protocol/subjects.ts';
import { type Random, randomUint32 } from '../support/random.ts';
import type { MappingSettings } from './account-settings.ts';
import { readdress } from './readdress.ts';
import { MatchStack, SubjectTrie } from './subject-trie.ts';

interface Mapping {
  /** The lowest of those that match is used: literal sources first, then in the order given. */
  rank: number;
  /** With no transform, the subject stays. */
  choices: { upToWeight: number; transform: SubjectTransform | undefined }[];
}

function compileChoices({ source, destinations }: MappingSettings, random: Random): Mapping['choices'] {
  let total = 0;
  const choices: Mapping['choices'] = destinations.map(({ subject, weight }) => {
    total += weight;
    if (!(weight >= 0 && total <= 100)) {
      throw new Error(`the weights of the mapping of "${source}" must add up to between 0 and 100`);
    }
    const transform = subject === source ? undefined : new SubjectTransform(source, subject, random);
    return { upToWeight: total, transform };
  });
  // Listing the source with a weight of its own is how a share of messages is dropped on purpose.
  if (choices.every((choice) => choice.transform)) choices.push({ upToWeight: 100, transform: undefined });
  return choices;
}

/** Renames what an account's clients publish. */
export class SubjectMappings {
  readonly #trie: SubjectTrie<Mapping>;
  readonly #matches = new MatchStack<Mapping>();
  readonly #random: Random;

  constructor(settings: readonly MappingSettings[], random: Random) {
    this.#trie = new SubjectTrie(randomUint32(random));
    this.#random = random;
    for (const [index, mapping] of settings.entries()) {
      const choices = compileChoices(mapping, random);
      const node = this.#trie.nodeOf(Buffer.from(mapping.source));
      if (node.value) throw new Error(`"${mapping.source}" is mapped twice`);
      node.value = { rank: hasWildcard(mapping.source) ? index : -1, choices };
    }
  }

  /** The same message if no mapping applies, and undefined if it is to be dropped. */
  apply(message: Message): Message | undefined {
    const matches = this.#matches;
    matches.top = 0;
    this.#trie.match(message.bytes, message.routeStart, message.routeEnd, matches);
    if (matches.top === 0) return message;
    let mapping = matches.values[0];
    for (let at = 1; at < matches.top; at++) {
      if (matches.values[at].rank < mapping.rank) mapping = matches.values[at];
    }
    const roll = this.#random() * 100;
    const choice = mapping.choices.find(({ upToWeight }) => roll < upToWeight);
    if (!choice) return undefined;
    const subject = choice.transform?.apply(message.subject());
    return subject === undefined ? message : readdress(message, subject);
  }
}
