// Lays out a diff that mlirinspect has computed. What differs is not decided here.

/** Each streak is `[kind, left, right, length]`: rows whose line numbers go up together. */
function rowsOf({ streaks }) {
  return streaks.flatMap(([kind, left, right, length]) =>
    Array.from({ length }, (_, offset) => ({
      kind,
      left: left == null ? null : left + offset,
      right: right == null ? null : right + offset,
    })),
  );
}

/** The rows of a diff, with removed lines next to the added lines that have the same origin. */
export function diffRows(diff, sides, layout) {
  const join = layout === "split" ? beside : (olds, news) => [...olds, ...news];
  const rows = [];
  let stretch = { removed: [], added: [] };
  const flush = () => {
    for (const part of byOrigin(stretch, sides)) for (const row of join(...part)) rows.push(row);
    stretch = { removed: [], added: [] };
  };
  for (const row of rowsOf(diff)) {
    if (row.kind in stretch) {
      stretch[row.kind].push(row);
      continue;
    }
    if (stretch.removed.length || stretch.added.length) flush();
    if (row.kind === "changed")
      rows.push(...join([{ ...row, right: null }], [{ ...row, left: null }]));
    else rows.push(row);
  }
  flush();
  return rows;
}

function beside(olds, news) {
  return Array.from({ length: Math.max(olds.length, news.length) }, (_, at) => ({
    kind: (news[at] ?? olds[at]).kind,
    left: olds[at]?.left,
    right: news[at]?.right,
  }));
}

/** Cuts both sides after each origin's last line: its first may be a constant that was hoisted. */
function byOrigin({ removed, added }, { left, right }) {
  const ends = (rows, originOf) => new Map(rows.map((row, at) => [originOf(row), at + 1]));
  const oldEnds = ends(removed, (row) => left.originsAt(row.left)[0]);
  const newEnds = ends(added, (row) => right.originsAt(row.right)[0]);
  const shared = [...oldEnds.keys()].filter((id) => id !== undefined && newEnds.has(id));
  const cuts = shared.map((id) => [oldEnds.get(id), newEnds.get(id)]).sort(([a], [b]) => a - b);
  const kept = [[0, 0], ...longestRising(cuts), [removed.length, added.length]];
  return kept
    .slice(1)
    .map(([i, j], at) => [removed.slice(kept[at][0], i), added.slice(kept[at][1], j)]);
}

/** The most cuts that do not cross each other. */
function longestRising(cuts) {
  const tails = [];
  for (const cut of cuts) {
    const length = tails.findLastIndex((tail) => tail.cut[1] < cut[1]) + 1;
    tails[length] = { cut, previous: tails[length - 1] };
  }
  const chain = [];
  for (let tail = tails.at(-1); tail; tail = tail.previous) chain.push(tail.cut);
  return chain.reverse();
}

export const differs = (row) => row.kind !== "same";

/** The first row of each stretch of changes. */
export const hunkStarts = (rows) =>
  rows.filter((row, at) => differs(row) && !(at && differs(rows[at - 1])));

export function changedWords(diff, side, line) {
  return (diff?.words[side][line] ?? []).map(([start, end]) => ({ start, end, kind: "word" }));
}
