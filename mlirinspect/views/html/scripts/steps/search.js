// Plain-text search that ignores case, over folded lines too.

export function marksFor(query, text) {
  if (!query) return [];
  const [needle, haystack, marks] = [query.toLowerCase(), text.toLowerCase(), []];
  for (let start = haystack.indexOf(needle); start >= 0; ) {
    marks.push({ start, end: start + needle.length, kind: "match" });
    start = haystack.indexOf(needle, start + needle.length);
  }
  return marks;
}

/** A place for each row that holds the query. */
export function placesOf(query, content) {
  const needle = query.toLowerCase();
  return content.rows.flatMap((row) => {
    const side = ["right", "left"].find((each) =>
      content[each]?.lines[row[each]]?.toLowerCase().includes(needle),
    );
    return side ? { side, line: row[side] } : [];
  });
}

/** How many matches a row has. A line that is the same on both sides counts once. */
export function matchesIn(query, content, place) {
  const row = content.rows[content.rowOf(place)];
  const countOn = (side) => marksFor(query, content[side]?.lines[row[side]] ?? "").length;
  return row.kind === "same"
    ? Math.max(countOn("left"), countOn("right"))
    : countOn("left") + countOn("right");
}

/** The place after (1) or before (-1) a row, going round at the ends. */
export function neighbour(places, content, here, direction) {
  return direction > 0
    ? (places.find((place) => content.rowOf(place) > here) ?? places[0])
    : (places.findLast((place) => content.rowOf(place) < here) ?? places.at(-1));
}
