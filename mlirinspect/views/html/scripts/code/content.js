// What a code pane shows: one text, or two in a diff.
//
// A row is `{ kind, left, right }`: a line of each side, or of only one. Plain text has only a
// right side. `kind` is "same", "added", "removed", "changed" or "moved". A place is
// `{ side, line }`. The state names places and never rows, so it holds in every layout.

export const placeOf = (row) =>
  row.right == null ? { side: "left", line: row.left } : { side: "right", line: row.right };

/** In a URL, lines count from 1, and those of the left side are negative. */
export const writePlace = ({ side, line }) => (side === "left" ? -(line + 1) : line + 1);

export const readPlace = (text) => ({
  side: text < 0 ? "left" : "right",
  line: Math.abs(text) - 1,
});

export class Content {
  #rowOfLine = { left: [], right: [] };

  /**
   * `left` and `right` are `{ lines, language }`, and `notes` are by line of the right side.
   * With `keep(row)`, all is folded but the rows to keep and `context` rows around them.
   * `standIns` gives a row for each left line, where the left side is not shown.
   */
  constructor({ left, right, rows, layout = "single", notes, keep, context = 0, standIns }) {
    Object.assign(this, { left, right, layout, keep, context });
    this.rows = rows ?? right.lines.map((_, line) => ({ kind: "same", right: line }));
    this.notes = notes ?? new Map();
    this.#rowOfLine.left = standIns ?? [];
    this.rows.forEach((row, at) => {
      if (row.left != null) this.#rowOfLine.left[row.left] = at;
      if (row.right != null) this.#rowOfLine.right[row.right] = at;
    });
  }

  /** Undefined if there is no such place. */
  rowOf(place) {
    return place ? this.#rowOfLine[place.side][place.line] : undefined;
  }

  textOf({ side, line }) {
    return this[side]?.lines[line];
  }

  /** What a row holds in the column of a side, if anything. Only side by side are there two. */
  placeIn(at, side) {
    const row = this.rows[at];
    if (this.layout !== "split") return placeOf(row);
    return row[side] == null ? null : { side, line: row[side] };
  }
}
