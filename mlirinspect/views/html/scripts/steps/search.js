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

/** The place after (1) or before (-1) the pane's cursor, going round at the ends. */
export function neighbour(places, pane, direction) {
  const rowOf = { left: new Map(), right: new Map() };
  pane.content.rows.forEach((row, at) => {
    rowOf.left.set(row.left, at);
    rowOf.right.set(row.right, at);
  });
  const here = pane.rowOf(pane.cursor);
  const offset = ({ side, line }) => rowOf[side].get(line) - here;
  return direction > 0
    ? (places.find((place) => offset(place) > 0) ?? places[0])
    : (places.findLast((place) => offset(place) < 0) ?? places.at(-1));
}
