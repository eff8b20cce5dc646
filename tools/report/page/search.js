// Which buffers a search finds, and in which order.

const isWordPart = character => /[\p{L}\p{N}]/u.test(character ?? "");

/** 2 if `word` stands by itself in `text`, as "a.mlir:1" does not in "a.mlir:13"; 1 if it is only there. */
function presence(text, word) {
  let found = 0;
  for (let at = text.indexOf(word); at >= 0 && found < 2; at = text.indexOf(word, at + 1)) {
    const runsOn = (outside, inside) => isWordPart(outside) && isWordPart(inside);
    found = runsOn(text[at - 1], word[0]) || runsOn(text[at + word.length], word.at(-1)) ? 1 : 2;
  }
  return found;
}

/** What an item is searched by, with what says most about it first. */
function searchable(item) {
  return [item.name, item.computed_at, item.location, item.type, item.why ?? item.reason ?? ""].map(text => text.toLowerCase());
}

/** Zero unless each word is in some field. A whole word counts more than any part of one. */
function relevance(fields, words) {
  const best = word => Math.max(...fields.map((text, rank) => (presence(text, word) || NaN) * fields.length - rank).filter(Boolean), 0);
  const scores = words.map(best);
  return scores.includes(0) ? 0 : scores.reduce((sum, score) => sum + score, 0);
}

/** The matches, best first. Of equals, those at a peak come first, and then the larger. */
function search(items, words) {
  const scored = items.map(item => ({item, score: relevance(item.fields ??= searchable(item), words)})).filter(({score}) => score);
  scored.sort((a, b) => b.score - a.score || !!b.item.isAtPeak - !!a.item.isAtPeak || b.item.call_size - a.item.call_size);
  return scored.map(({item}) => item);
}
