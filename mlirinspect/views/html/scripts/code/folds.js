// Which rows of a pane are folded away. In the state, `open` is "all", or lists what the reader has
// unfolded, as in "100..130,500..507".

import { placeOf, readPlace, writePlace } from "report/code/content.js";

const SHORTEST_FOLD = 3;
const ROWS_AROUND_REVEALED = 3;

export class Folds {
  #content;
  #text;
  /** For each row: whether it is shown, and whether that is because the reader has unfolded it. */
  #shown;
  #opened;

  constructor(content, text = "") {
    const { rows, notes, keep, context } = content;
    [this.#content, this.#text] = [content, text];
    this.#opened = new Uint8Array(rows.length);
    this.#shown = new Uint8Array(rows.length).fill(keep && text !== "all" ? 0 : 1);
    if (!keep || text === "all") return;
    rows.forEach((row, at) => {
      if (keep(row) || notes.has(row.right))
        this.#shown.fill(1, Math.max(at - context, 0), at + context + 1);
    });
    for (const range of text.split(",")) {
      const [first, last] = range.split("..").map((end) => content.rowOf(readPlace(end)));
      if (first <= last) this.#mark(first, last + 1);
    }
  }

  toString() {
    return this.#text;
  }

  open(start, end) {
    this.#mark(start, end);
    const written = (at) => writePlace(placeOf(this.#content.rows[at]));
    const ranges = stretchesOf(this.#opened, 1);
    this.#text = ranges.map(([from, to]) => `${written(from)}..${written(to - 1)}`).join();
  }

  /** Unfolds a row and a few around it. Says whether that was needed. */
  reveal(at) {
    if (at === undefined || this.#shown[at]) return false;
    this.open(Math.max(at - ROWS_AROUND_REVEALED, 0), at + ROWS_AROUND_REVEALED + 1);
    return true;
  }

  /** What the pane lists: `{ at, row }`, `{ at, note }` under it, or `{ at, foldedUntil }`. */
  items() {
    const { rows, notes } = this.#content;
    const folds = new Map(stretchesOf(this.#shown, 0));
    const items = [];
    for (let at = 0; at < rows.length; at++) {
      const foldedUntil = folds.get(at);
      if (foldedUntil - at >= SHORTEST_FOLD) {
        items.push({ at, foldedUntil });
        at = foldedUntil - 1;
        continue;
      }
      this.#shown[at] = 1;
      items.push({ at, row: rows[at] });
      for (const note of notes.get(rows[at].right) ?? []) items.push({ at, note });
    }
    return items;
  }

  #mark(start, end) {
    this.#shown.fill(1, start, end);
    this.#opened.fill(1, start, end);
  }
}

/** Each `[start, end]` over which the flags have the value. */
function stretchesOf(flags, value) {
  const stretches = [];
  for (let start = flags.indexOf(value); start >= 0; ) {
    const next = flags.indexOf(1 - value, start);
    const end = next < 0 ? flags.length : next;
    stretches.push([start, end]);
    start = flags.indexOf(value, end);
  }
  return stretches;
}
