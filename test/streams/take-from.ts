/** The first items of an async iterator, which is then ended. */
export async function takeFrom(iterator, count = Number.POSITIVE_INFINITY) {
  const items = [];
  for await (const item of iterator) {
    if (items.push(item) === count) break;
  }
  return items;
}
