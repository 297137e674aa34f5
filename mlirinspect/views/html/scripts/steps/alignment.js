// Within a stretch of a diff where lines both went and came, finds which new lines each old op became.
//
// Each side is cut into runs of lines that have one origin, and runs are paired by origin. An origin
// can have several runs, as its constants are hoisted and its ops mix with others: then those that do
// the most work are paired, in order. Of the pairs, the most that do not cross are kept. A run
// without a partner stands alone, so that no op is ever beside another origin's. For example:
//
//                                   tensor.empty     origin 7
//     tosa.negate     origin 7      linalg.generic   origin 7
//     tosa.reshape    origin 8
//     tosa.greater    origin 9      linalg.generic   origin 9

import { firstWhere } from "report/page/sorted.js";

/** The stretch as parts, each the rows of one rewrite: a list of `[removed, added]` to set beside. */
export function align(removed, added, { left, right }) {
  const [olds, news] = [runsOf(removed, left, "left"), runsOf(added, right, "right")];
  const parts = [];
  let [i, j] = [0, 0];
  for (const [old, next] of [...longestRising(partners(olds, news)), [olds.length, news.length]]) {
    parts.push(...unpaired(olds.slice(i, old), news.slice(j, next)));
    if (old < olds.length) parts.push(opByOp(olds[old], news[next]));
    [i, j] = [old + 1, next + 1];
  }
  return parts;
}

/** Each is `{ rows, origins, work, heads }`. The heads are its outermost ops that are work. */
function runsOf(rows, snapshot, side) {
  const runs = [];
  for (const row of rows) {
    const origins = snapshot.originsAt(row[side]);
    // A line without an origin, such as a block's label, belongs with the line above.
    if (!runs.length || (origins.length && origins[0] !== runs.at(-1).origins[0])) {
      runs.push({ rows: [], origins, work: 0, heads: [], depth: Infinity });
    }
    const run = runs.at(-1);
    if (snapshot.isWork(row[side])) {
      const depth = snapshot.lines[row[side]].search(/\S/);
      if (depth <= run.depth) run.heads.push(run.rows.length);
      run.depth = Math.min(run.depth, depth);
      run.work++;
    }
    run.rows.push(row);
  }
  return runs;
}

/** `[old, new]` positions of runs that share an origin, ordered as `longestRising` needs them. */
function partners(olds, news) {
  const byOrigin = (runs) =>
    Map.groupBy(
      runs.flatMap(({ origins, work }, at) => origins.map((id) => ({ id, at, work }))),
      ({ id }) => id,
    );
  const busiest = (runs, count) =>
    runs
      .toSorted((a, b) => b.work - a.work)
      .slice(0, count)
      .sort((a, b) => a.at - b.at);
  const newRuns = byOrigin(news);
  return [...byOrigin(olds)]
    .flatMap(([id, oldRuns]) => {
      const theirs = busiest(newRuns.get(id) ?? [], oldRuns.length);
      return busiest(oldRuns, theirs.length).map(({ at }, nth) => [at, theirs[nth].at]);
    })
    .sort(([a, b], [c, d]) => a - c || d - b);
}

/** The most pairs that rise on both sides. */
function longestRising(pairs) {
  const tails = [];
  for (const pair of pairs) {
    const length = firstWhere(tails, (tail) => tail.pair[1] >= pair[1]);
    tails[length] = { pair, previous: tails[length - 1] };
  }
  const chain = [];
  for (let tail = tails.at(-1); tail; tail = tail.previous) chain.push(tail.pair);
  return chain.reverse();
}

/** With as many ops on each side, each stands beside its own. Otherwise only the first two do. */
function opByOp(old, next) {
  const [olds, news] = [old.heads.length, next.heads.length];
  const count = olds === news ? olds : Math.min(olds, news, 1);
  const cut = ({ rows, heads }) =>
    [0, ...heads.slice(0, count)].map((start, at, starts) => rows.slice(start, starts[at + 1]));
  const pieces = cut(next);
  return cut(old).map((rows, at) => [rows, pieces[at]]);
}

/** Lines of which no origin is known stand side by side. Constants that follow each other are one part. */
function unpaired(olds, news) {
  const isUnknown = (runs) => runs.length === 1 && !runs[0].origins.length;
  if (isUnknown(olds) && isUnknown(news)) return [[[olds[0].rows, news[0].rows]]];
  const parts = [];
  let wasWork = true;
  for (const [runs, alone] of [
    [olds, (rows) => [rows, []]],
    [news, (rows) => [[], rows]],
  ]) {
    for (const { rows, work } of runs) {
      if (work || wasWork) parts.push([]);
      parts.at(-1).push(alone(rows));
      wasWork = work > 0;
    }
  }
  return parts;
}
