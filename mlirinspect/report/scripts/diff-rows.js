// Lays out a diff that mlirinspect has computed. Nothing is compared here.

/** Each run is `[kind, left, right, length]`: rows whose line numbers go up together. */
export function splitRows({ runs }) {
  return runs.flatMap(([kind, left, right, length]) =>
    Array.from({ length }, (_, offset) => ({
      kind,
      left: left == null ? null : left + offset,
      right: right == null ? null : right + offset,
    })),
  );
}

export function unifiedRows(diff) {
  return splitRows(diff).flatMap((row) =>
    row.kind === "changed" && row.left != null && row.right != null
      ? [
          { ...row, right: null },
          { ...row, left: null },
        ]
      : row,
  );
}

export const differs = (row) => row.kind !== "same";

/** The first row of each stretch of changes. */
export const hunkStarts = (rows) =>
  rows.filter((row, at) => differs(row) && !(at && differs(rows[at - 1])));

export function changedWords(diff, side, line) {
  return (diff?.words[side][line] ?? []).map(([start, end]) => ({ start, end, kind: "word" }));
}
