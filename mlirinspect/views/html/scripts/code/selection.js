// A stretch of selected text, as positions in the data. The rows on the screen come and go as the
// pane scrolls, and so have no say in what is selected or copied.
//
// A point is `{ at, column }`: a row, and a character of its text. Side by side, a selection keeps
// to the column of one `side`. It includes the folded lines between its ends.

import { readPlace, writePlace } from "report/code/content.js";

const compare = (a, b) => a.at - b.at || a.column - b.column;

export class Selection {
  #content;

  /** It began at `anchor`, and ends at `focus`, which may come first. */
  constructor(content, side, anchor, focus = anchor) {
    this.#content = content;
    Object.assign(this, { side, anchor, focus });
    [this.start, this.end] = [anchor, focus].sort(compare);
  }

  /** From the state's `select`, as in "840:0..963:12". Null unless the content has both ends. */
  static read(content, text = "") {
    const ends = text.split("..").map((end) => {
      const [line, column] = end.split(":");
      const place = readPlace(line);
      const length = content.textOf(place)?.length;
      return { side: place.side, at: content.rowOf(place), column: Math.min(column, length) };
    });
    if (ends.length !== 2 || !ends.every(({ at, column }) => at >= 0 && column >= 0)) return null;
    if (content.layout === "split" && ends[0].side !== ends[1].side) return null;
    return new Selection(content, ends[0].side, ...ends);
  }

  /** The whole lines of two rows, and those between. */
  static ofRows(content, side, from, to) {
    const [start, end] = [(at) => ({ at, column: 0 }), (at) => endOfRow(content, side, at)];
    return from <= to
      ? new Selection(content, side, start(from), end(to))
      : new Selection(content, side, end(from), start(to));
  }

  static ofAll(content, side) {
    const hasText = (_, at) => content.placeIn(at, side);
    const { rows } = content;
    return Selection.ofRows(content, side, rows.findIndex(hasText), rows.findLastIndex(hasText));
  }

  get isEmpty() {
    return compare(this.start, this.end) === 0;
  }

  toString() {
    const written = ({ at, column }) =>
      `${writePlace(this.#content.placeIn(at, this.side))}:${column}`;
    return this.isEmpty ? "" : `${written(this.anchor)}..${written(this.focus)}`;
  }

  /** In a unified diff each line has its sign, unless only a part of one line is selected. */
  get text() {
    const { start, end } = this;
    const content = this.#content;
    const rows = this.#rowsInOrder();
    const lines = rows.map((at) => {
      const whole = content.textOf(content.placeIn(at, this.side));
      // Only the two ends of the copy can be parts of lines.
      const part = whole.slice(
        at === start.at && at === rows[0] ? start.column : 0,
        at === end.at && at === rows.at(-1) ? end.column : undefined,
      );
      const isSigned = content.layout === "unified" && (part || !whole);
      const isPhrase = start.at === end.at && part !== whole;
      return isSigned && !isPhrase ? signOf(content.rows[at]) + part : part;
    });
    return lines.join("\n");
  }

  /** The left column shows a line beside what it became, but a copy has the step's own order. */
  #rowsInOrder() {
    const { start, end, side } = this;
    const content = this.#content;
    const lineIn = (at) => content.placeIn(at, side)?.line;
    const all = Array.from({ length: end.at - start.at + 1 }, (_, offset) => start.at + offset);
    const rows = all.filter((at) => lineIn(at) !== undefined);
    return content.layout === "split" ? rows.sort((a, b) => lineIn(a) - lineIn(b)) : rows;
  }
}

function endOfRow(content, side, at) {
  return { at, column: content.textOf(content.placeIn(at, side)).length };
}

function signOf({ kind, right }) {
  return kind === "same" ? " " : right == null ? "-" : "+";
}
