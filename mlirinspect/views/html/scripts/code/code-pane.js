// A pane of code or of a diff: folds, wrapped lines, a cursor, and notes under their lines.

import {
  drawCell,
  drawFold,
  drawLineNumber,
  drawNote,
  FOLD_HEIGHT,
  noteHeight,
  textHeight,
} from "report/code/code-row.js";
import { VirtualList } from "report/code/virtual-list.js";
import { element } from "report/page/dom.js";

const SHORTEST_FOLD = 3;
const MOVES = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 };

export const plainRows = (lines) => lines.map((_, right) => ({ kind: "same", right }));
export const placeOf = (row) =>
  row.right == null ? { side: "left", line: row.left } : { side: "right", line: row.right };

export class CodePane {
  /** Everything that can be shown: `{ rows, left, right, layout, notes }`. */
  content = { rows: [] };
  /** `{ side, line }` */
  cursor = null;
  /** Gives `{ marks, flags, badge }` for a side and a line. */
  decorate = () => ({});

  #isShown = new Uint8Array();
  #items = [];
  #columns = Infinity;
  #list;
  #options;

  /** `pick(place, how)` hears of clicks and keys, and `linkTo(place)` gives a line's URL. */
  constructor(scroller, options) {
    this.#options = options;
    this.#list = new VirtualList(scroller, (item) => this.#draw(this.#items[item]));
    scroller.classList.toggle("wraps", Boolean(options.wrap));
    scroller.addEventListener("click", (event) => this.#onClick(event));
    scroller.addEventListener("keydown", (event) => this.#onKey(event));
    new ResizeObserver(() => this.#onResize()).observe(scroller);
  }

  show(content) {
    this.content = { layout: "single", notes: new Map(), ...content };
    const { scroller } = this.#list;
    const longest = Math.max(content.left?.lines.length ?? 0, content.right.lines.length);
    scroller.style.setProperty("--digits", Math.max(`${longest}`.length, 3));
    scroller.dataset.layout = this.content.layout;
    scroller.scrollTo(0, 0);
    this.fold(content.keep, content.context);
  }

  /** Folds all but the rows to `keep`, those with notes, and `context` rows around them. */
  fold(keep = null, context = 0) {
    const { rows, notes } = this.content;
    this.#isShown = new Uint8Array(rows.length).fill(keep ? 0 : 1);
    rows.forEach((row, at) => {
      if (keep && (keep(row) || notes.has(row.right))) this.#open(at - context, at + context + 1);
    });
    this.#layOut();
  }

  rowOf(place) {
    return place ? this.content.rows.findIndex((row) => row[place.side] === place.line) : -1;
  }

  /** Unfolds a line and scrolls to it: only if need be, or else to `share` of the way down. */
  reveal(place, share) {
    const at = this.rowOf(place);
    if (at < 0) return;
    if (!this.#isShown[at]) {
      this.#open(at - 3, at + 4);
      this.#layOut();
    }
    const item = this.#items.findIndex((each) => each.at === at);
    if (share === undefined) this.#list.bringIntoView(item);
    else this.#list.scrollTo(item, share);
  }

  redraw() {
    this.#list.redraw();
  }

  #open(start, end) {
    this.#isShown.fill(1, Math.max(start, 0), end);
  }

  #layOut() {
    const { rows, notes } = this.content;
    this.#items = [];
    for (let at = 0; at < rows.length; at++) {
      if (!this.#isShown[at]) {
        const next = this.#isShown.indexOf(1, at);
        const end = next < 0 ? rows.length : next;
        if (end - at >= SHORTEST_FOLD) {
          this.#items.push({ folded: [at, end] });
          at = end - 1;
          continue;
        }
        this.#open(at, end);
      }
      this.#items.push({ at, row: rows[at] });
      for (const note of notes.get(rows[at].right) ?? []) this.#items.push({ note });
    }
    this.#columns = this.#measureColumns();
    this.#list.setHeights(this.#items.map((item) => this.#heightOf(item)));
  }

  /** How many characters fit in a cell. The font is monospaced. */
  #measureColumns() {
    if (!this.#options.wrap || !this.content.right) return Infinity;
    const probe = this.#draw({ row: { kind: "same", right: 0 } });
    const [code, ruler] = [probe.querySelector("code"), element("span", {}, "0".repeat(10))];
    code.style.setProperty("--hang", "0ch");
    code.replaceChildren(ruler);
    this.#list.scroller.append(probe);
    const widthOf = (node) => node.getBoundingClientRect().width;
    const columns = Math.floor((10 * widthOf(code)) / widthOf(ruler));
    probe.remove();
    return Math.max(columns || 0, 10);
  }

  #heightOf({ folded, note, row }) {
    if (folded) return FOLD_HEIGHT;
    const sides = this.content.layout === "split" ? 2 : 1;
    if (note) return noteHeight(note, Math.min(this.#columns * sides, 1000));
    const heightOn = (side) => textHeight(this.content[side]?.lines[row[side]], this.#columns);
    return sides === 2
      ? Math.max(heightOn("left"), heightOn("right"))
      : heightOn(placeOf(row).side);
  }

  #draw({ folded, note, row }) {
    if (note) return drawNote(note);
    if (folded) {
      return drawFold(folded[1] - folded[0], () => {
        const { scroller } = this.#list;
        this.#open(...folded);
        scroller.focus({ preventScroll: true });
        this.#layOut();
      });
    }
    const number = (side) =>
      drawLineNumber(side, row[side], this.#options.linkTo({ side, line: row[side] }));
    const cell = (side) => this.#drawCell(row, side);
    const parts = {
      single: () => [number("right"), cell("right")],
      split: () => [number("left"), cell("left"), number("right"), cell("right")],
      unified: () => [number("left"), number("right"), cell(placeOf(row).side)],
    };
    return element("div.row", {}, parts[this.content.layout]());
  }

  #drawCell(row, side) {
    const line = row[side];
    if (line == null) return drawCell({});
    const { lines, language } = this.content[side];
    const { marks = [], flags = [], badge } = this.decorate(side, line);
    if (this.cursor?.side === side && this.cursor.line === line) flags.push("cursor");
    const [text, columns] = [lines[line] ?? "", this.#columns];
    return drawCell({ side, line, kind: row.kind, text, language, marks, flags, badge, columns });
  }

  #onResize() {
    if (!this.#list.scroller.clientWidth) return;
    if (this.#measureColumns() === this.#columns) return this.redraw();
    const top = this.#list.topRow;
    this.#layOut();
    this.#list.scrollTo(top);
  }

  #onClick({ target }) {
    const cell = target.closest(".cell[data-line]");
    if (!cell || !getSelection().isCollapsed) return;
    const place = { side: cell.dataset.side, line: Number(cell.dataset.line) };
    this.#options.pick(place, { value: target.dataset.value });
  }

  #onKey(event) {
    const move = MOVES[event.key];
    if (!move || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    const at = this.rowOf(this.cursor);
    let item = at < 0 ? -1 : this.#items.findIndex((each) => each.at === at);
    item = item < 0 ? this.#list.topRow : item + move;
    while (this.#items[item] && !this.#items[item].row) item += move;
    if (!this.#items[item]) return;
    this.cursor = placeOf(this.#items[item].row);
    this.#options.pick(this.cursor, { replace: true });
  }
}
