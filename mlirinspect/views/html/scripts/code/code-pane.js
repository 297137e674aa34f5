// A pane of code or of a diff: folds, wrapped lines, a cursor, and notes under their lines.
//
// Its part of the state is `open` (see folds.js), `scroll` (viewport.js) and `select`
// (selection.js). Where a view has several panes, each adds its own suffix to those names.

import {
  drawCell,
  drawFold,
  drawLineNumber,
  drawNote,
  FOLD_HEIGHT,
  noteHeight,
  textHeight,
} from "report/code/code-row.js";
import { placeOf } from "report/code/content.js";
import { Folds } from "report/code/folds.js";
import { Selector } from "report/code/selector.js";
import { Viewport } from "report/code/viewport.js";
import { VirtualList } from "report/code/virtual-list.js";
import { element } from "report/page/dom.js";
import { opensElsewhere } from "report/page/links.js";
import { change, go, keep, route } from "report/page/route.js";
import { link } from "report/page/url.js";

export class CodePane {
  content = null;
  /** A place, or null. */
  cursor = null;

  keys = {
    j: () => this.#move(1),
    k: () => this.#move(-1),
    J: () => this.#extend(1),
    K: () => this.#extend(-1),
    ArrowDown: () => this.#move(1),
    ArrowUp: () => this.#move(-1),
    "Shift+ArrowDown": () => this.#extend(1),
    "Shift+ArrowUp": () => this.#extend(-1),
    "Ctrl+a": () => this.#selector.selectAll(),
    e: () => this.#changeFolds(`${this.#folds}` === "all" ? "" : "all"),
  };

  #home;
  #decorate;
  #folds;
  #columns = Infinity;
  #list;
  #viewport;
  #selector;
  #options;

  /** `stateFor(place, value)` gives the state in which a line, and a value on it, is picked. */
  constructor(scroller, { stateFor, wrap = false, suffix = "" }) {
    this.#options = { stateFor, wrap, suffix };
    this.#list = new VirtualList(
      scroller,
      (item) => this.#draw(item),
      () => this.#selector.paint(),
    );
    this.#viewport = new Viewport(this.#list, () => keep(this.#named({ scroll: this.scroll })));
    this.#selector = new Selector(this.#list, (select) => keep(this.#named({ select })));
    scroller.classList.toggle("wraps", wrap);
    scroller.addEventListener("click", (event) => this.#onClick(event));
    new ResizeObserver(() => this.#onResize()).observe(scroller);
  }

  /** `decorate(place)` gives `{ marks, flags, badge }`. Without a cursor, the pane shows `home`. */
  show(content, state, { cursor, home, decorate }) {
    const { open = "", scroll, select } = this.#ownPartOf(state);
    const isNew = content !== this.content || open !== `${this.#folds}`;
    this.content = content;
    this.cursor = content.rowOf(cursor) === undefined ? null : cursor;
    [this.#home, this.#decorate] = [this.cursor ?? home, decorate];
    if (isNew) this.#folds = new Folds(content, open);
    const wasFolded = this.#folds.reveal(content.rowOf(this.cursor));
    if (isNew || wasFolded || this.#measureColumns() !== this.#columns) this.#layOut();
    this.#selector.show(content, this.cursor, select);
    this.#list.clear();
    this.#viewport.restore(content, this.#home, scroll);
  }

  get scroll() {
    return this.#viewport.describe(this.content, this.cursor);
  }

  /** The row from which to look for the next or previous thing: between two, if no cursor shows. */
  get here() {
    const at = this.content.rowOf(this.cursor);
    return this.#viewport.isInView(at) ? at : this.#list.items[this.#list.top].at - 0.5;
  }

  /** The change to the state that takes this pane back to its home line. */
  get reset() {
    return this.#named({ open: null, scroll: null, select: null });
  }

  #named(parameters) {
    const { suffix } = this.#options;
    return Object.fromEntries(Object.entries(parameters).map(([name, it]) => [name + suffix, it]));
  }

  #ownPartOf(state) {
    const { suffix } = this.#options;
    const [open, scroll, select] = ["open", "scroll", "select"].map((name) => state[name + suffix]);
    return { open, scroll, select };
  }

  #layOut() {
    const { left, right, layout } = this.content;
    const { scroller } = this.#list;
    const longest = Math.max(left?.lines.length ?? 0, right.lines.length);
    scroller.style.setProperty("--digits", Math.max(`${longest}`.length, 3));
    scroller.dataset.layout = layout;
    this.#columns = this.#measureColumns();
    this.#list.setItems(this.#folds.items(), (item) => this.#heightOf(item));
  }

  /** How many characters fit in a cell. The font is monospaced. */
  #measureColumns() {
    if (!this.#options.wrap) return Infinity;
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

  #heightOf({ foldedUntil, note, row }) {
    if (foldedUntil) return FOLD_HEIGHT;
    const sides = this.content.layout === "split" ? 2 : 1;
    if (note) return noteHeight(note, Math.min(this.#columns * sides, 1000));
    const heightOn = (side) => textHeight(this.content[side]?.lines[row[side]], this.#columns);
    return sides === 2
      ? Math.max(heightOn("left"), heightOn("right"))
      : heightOn(placeOf(row).side);
  }

  #draw({ at, foldedUntil, note, row }) {
    if (note) return drawNote(note);
    if (foldedUntil) return drawFold(foldedUntil - at, () => this.#unfold(at, foldedUntil));
    const number = (side) => {
      const line = row[side];
      const href = line != null && link(this.#options.stateFor({ side, line }));
      return drawLineNumber(side, line, href);
    };
    const cell = (side) => this.#drawCell(at, row, side);
    const parts = {
      single: () => [number("right"), cell("right")],
      split: () => [number("left"), cell("left"), number("right"), cell("right")],
      unified: () => [number("left"), number("right"), cell(placeOf(row).side)],
    };
    return element("div.row", {}, parts[this.content.layout]());
  }

  #drawCell(at, row, side) {
    const line = row[side];
    if (line == null) return drawCell({});
    const { content, cursor } = this;
    const { marks = [], flags = [], badge } = this.#decorate({ side, line });
    const isInColumn = content.layout !== "split" || cursor?.side === side;
    if (cursor && isInColumn && content.rowOf(cursor) === at) flags.push("cursor");
    const { lines, language } = content[side];
    const [text, columns] = [lines[line] ?? "", this.#columns];
    return drawCell({ side, line, kind: row.kind, text, language, marks, flags, badge, columns });
  }

  /** What is above the fold stays where it is. A fold at the very top opens upwards. */
  #unfold(start, end) {
    const scroll = this.#viewport.describe(this.content, null);
    this.#list.scroller.focus({ preventScroll: true });
    this.#folds.open(start, end);
    this.#layOut();
    change(this.#named({ open: `${this.#folds}`, scroll }), { replace: true });
  }

  #changeFolds(open) {
    change(this.#named({ open, scroll: this.scroll }), { replace: true });
  }

  #onResize() {
    if (!this.content || !this.#list.scroller.clientWidth) return;
    if (this.#measureColumns() !== this.#columns) this.#layOut();
    this.#viewport.restore(this.content, this.#home, this.#ownPartOf(route()).scroll);
  }

  #onClick(event) {
    const { target } = event;
    const pressed = target.closest("[data-line]");
    if (!pressed || (opensElsewhere(event) && !event.shiftKey)) return;
    event.preventDefault();
    if (!this.#selector.isEmpty) return;
    const place = { side: pressed.dataset.side, line: Number(pressed.dataset.line) };
    this.#pick(place, target.dataset.value, { replace: false });
  }

  /** The pane stays as it is, under the pointer. */
  #pick(place, value, options) {
    const target = this.#options.stateFor(place, value);
    const scroll = this.#viewport.describe(this.content, place);
    go({ ...target, ...this.#named({ open: `${this.#folds}`, scroll, select: null }) }, options);
  }

  /** From the cursor, or else from the top of the view. It keeps to its column where it can. */
  #move(direction) {
    const { items, top } = this.#list;
    const at = this.content.rowOf(this.cursor);
    let position = at === undefined ? top : this.#viewport.positionOf(at) + direction;
    while (items[position] && !items[position].row) position += direction;
    const item = items[position];
    if (!item) return;
    this.#viewport.bringIntoView(item.at);
    const place = this.content.placeIn(item.at, this.cursor?.side) ?? placeOf(item.row);
    this.#pick(place, null, { replace: true });
  }

  #extend(direction) {
    const at = this.#selector.extend(direction);
    if (at === undefined) return;
    this.#viewport.bringIntoView(at);
    keep(this.#named({ scroll: this.scroll }));
  }
}
