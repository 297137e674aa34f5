// Lays out a diff that mlirinspect has computed. What differs is not decided here.

import { align } from "report/steps/alignment.js";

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

export const differs = (row) => row.kind !== "same";

/**
 * The `rows` of a diff, with each removed op next to what it became, and the `stops`: the position
 * of the first row of each change. Lines that differ are one change while they have one origin.
 */
export function diffRows(diff, sides, layout) {
  const join = layout === "split" ? beside : (olds, news) => [...olds, ...news];
  const [rows, stops] = [[], []];
  const add = (olds, news) => {
    for (const row of join(olds, news)) rows.push(row);
  };
  let stretch = { removed: [], added: [] };
  const endStretch = () => {
    for (const part of align(stretch.removed, stretch.added, sides)) {
      stops.push(rows.length);
      for (const [olds, news] of part) add(olds, news);
    }
    stretch = { removed: [], added: [] };
  };
  const originOf = ({ left, right }) =>
    (right == null ? sides.left.originsAt(left) : sides.right.originsAt(right))[0];

  let previous = { kind: "same" };
  for (const row of rowsOf(diff)) {
    if (row.kind in stretch) stretch[row.kind].push(row);
    else {
      if (previous.kind in stretch) endStretch();
      const goesOn = () => previous.kind === row.kind && originOf(previous) === originOf(row);
      if (differs(row) && !goesOn()) stops.push(rows.length);
      if (row.kind === "changed") add([{ ...row, right: null }], [{ ...row, left: null }]);
      else rows.push(row);
    }
    previous = row;
  }
  endStretch();
  return { rows, stops };
}

function beside(olds, news) {
  return Array.from({ length: Math.max(olds.length, news.length) }, (_, at) => ({
    kind: (news[at] ?? olds[at]).kind,
    left: olds[at]?.left,
    right: news[at]?.right,
  }));
}

/** For each old line, the new line that stands beside it or comes next. */
export function successors(diff, sides) {
  const found = [];
  let next = sides.right.lines.length - 1;
  for (const { left, right } of diffRows(diff, sides, "split").rows.reverse()) {
    next = right ?? next;
    if (left != null) found[left] = next;
  }
  return found;
}

export function changedWords(diff, { side, line }) {
  return (diff?.words[side][line] ?? []).map(([start, end]) => ({ start, end, kind: "word" }));
}
