// Makes a pane's selection with the mouse and the keys, shows it, and copies it.
//
// The browser's own selection cannot outlast the rows that scroll away. Here it only paints: it is
// set to the part of the real one that is drawn.

import { columnAt, nodeAt, wordAt } from "report/code/characters.js";
import { Selection } from "report/code/selection.js";
import { find } from "report/page/dom.js";

const CONTROLS = "a:not(.number), button, input, select, summary";
/** A click that slips by less than this many pixels is no drag. */
const SLIP = 4;
/** Outside the pane, a drag scrolls by the pointer's distance from it in this many milliseconds. */
const PACE = 32;
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

export class Selector {
  static #all = [];

  /** An empty one marks the last click, from which a click with Shift selects. */
  #selection = null;
  #content;
  #list;
  #onChange;

  constructor(list, onChange) {
    [this.#list, this.#onChange] = [list, onChange];
    Selector.#all.push(this);
    addEventListener("mousedown", (event) => this.#onPress(event));
    addEventListener("copy", (event) => this.#onCopy(event));
  }

  get isEmpty() {
    return this.#selection?.isEmpty ?? true;
  }

  show(content, cursor, text = "") {
    const at = content.rowOf(cursor);
    const isKept = content === this.#content && `${this.#selection}` === text;
    this.#content = content;
    if (isKept && (text || this.#selection.anchor.at === at)) return;
    const atCursor = cursor && content[cursor.side] && { at, column: 0 };
    this.#selection =
      Selection.read(content, text) ?? (atCursor && new Selection(content, cursor.side, atCursor));
  }

  selectAll() {
    this.#set(Selection.ofAll(this.#content, this.#selection?.side ?? "right"));
    this.#onChange(`${this.#selection}`);
  }

  /** Takes in the next line that is listed (1), or the one before (-1). Returns its row. */
  extend(direction) {
    if (!this.#selection) return;
    const { side, anchor, focus } = this.#selection;
    const isNext = ({ at, row }) =>
      row && (at - focus.at) * direction > 0 && this.#content.placeIn(at, side);
    const next = direction > 0 ? this.#list.items.find(isNext) : this.#list.items.findLast(isNext);
    this.#set(Selection.ofRows(this.#content, side, anchor.at, (next ?? focus).at));
    this.#onChange(`${this.#selection}`);
    return this.#selection.focus.at;
  }

  paint() {
    const { scroller, drawn } = this.#list;
    const { side, start, end } = this.isEmpty ? {} : this.#selection;
    const inside = drawn.filter(([{ at }]) => start?.at <= at && at <= end.at);
    scroller.dataset.selecting = side ?? "";
    for (const each of drawn) {
      if (each[0].foldedUntil) each[1].classList.toggle("selected", inside.includes(each));
    }
    const lines = inside.filter(([{ at, row }]) => row && this.#content.placeIn(at, side));
    const painted = getSelection();
    if (document.activeElement.matches("input")) return;
    if (!lines.length) {
      if (scroller.contains(painted.anchorNode)) painted.removeAllRanges();
      return;
    }
    const edge = ([{ at }, node], point, otherwise) =>
      nodeAt(this.#codeIn(node, side), at === point.at ? point.column : otherwise);
    painted.setBaseAndExtent(...edge(lines[0], start, 0), ...edge(lines.at(-1), end, Infinity));
  }

  /** Of the panes on the screen, only one has a selection. */
  #set(selection) {
    for (const other of Selector.#all) {
      if (selection && other !== this && other.#list.scroller.checkVisibility()) other.#clear();
    }
    this.#selection = selection;
    this.paint();
  }

  #clear() {
    if (this.isEmpty) return;
    this.#set(null);
    this.#onChange("");
  }

  #codeIn(row, side) {
    return find(this.#content.layout === "split" ? `.cell[data-side=${side}] code` : "code", row);
  }

  #onCopy(event) {
    const isTyping = document.activeElement.matches("input");
    if (this.isEmpty || isTyping || !this.#list.scroller.checkVisibility()) return;
    event.clipboardData.setData("text/plain", this.#selection.text);
    event.preventDefault();
  }

  #onPress(event) {
    const { target, button, shiftKey, detail: clicks } = event;
    const { scroller } = this.#list;
    if (button || target === scroller || !scroller.checkVisibility()) return;
    if (target.closest(CONTROLS)) return;
    const pressed = scroller.contains(target) && target.closest("[data-line]");
    if (!pressed) return this.#clear();
    event.preventDefault();
    getSelection().removeAllRanges();
    scroller.focus({ preventScroll: true });

    const content = this.#content;
    const earlier = shiftKey && this.#selection;
    const { side } = earlier || pressed.dataset;
    const at = content.rowOf({ side: pressed.dataset.side, line: Number(pressed.dataset.line) });
    const anchor = earlier ? earlier.anchor : this.#pointAt(event, side, { at, column: 0 });
    const byLines = pressed.matches(".number") || clicks > 2;
    const upTo = (pointer) => {
      const focus = this.#pointAt(pointer, side, anchor);
      return byLines
        ? Selection.ofRows(content, side, anchor.at, focus.at)
        : new Selection(content, side, anchor, focus);
    };
    if (earlier || clicks > 2) this.#set(upTo(event));
    else if (clicks === 2) {
      const columns = wordAt(content.textOf(content.placeIn(at, side)), anchor.column);
      this.#set(new Selection(content, side, ...columns.map((column) => ({ at, column }))));
    } else this.#set(new Selection(content, side, anchor));
    this.#drag(event, upTo);
  }

  /** Follows the pointer until it is released, and scrolls while it is outside the pane. */
  #drag(press, upTo) {
    const { scroller } = this.#list;
    const listening = new AbortController();
    let [pointer, lastFrame] = [null, performance.now()];
    const onMove = (event) => {
      const slip = Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY);
      if (pointer || slip >= SLIP) pointer = event;
      if (pointer) this.#set(upTo(pointer));
    };
    const onFrame = () => {
      if (listening.signal.aborted) return;
      requestAnimationFrame(onFrame);
      const share = (performance.now() - lastFrame) / PACE;
      lastFrame = performance.now();
      if (!pointer) return;
      const { left, right, top, bottom } = scroller.getBoundingClientRect();
      const { clientX: x, clientY: y } = pointer;
      scroller.scrollBy((x - clamp(x, left, right)) * share, (y - clamp(y, top, bottom)) * share);
      onMove(pointer);
    };
    const onRelease = (event) => {
      listening.abort();
      onMove(event);
      this.#onChange(`${this.#selection}`);
    };
    addEventListener("mousemove", onMove, listening);
    addEventListener("mouseup", onRelease, listening);
    onFrame();
  }

  /** Over a fold or a gap in the column, it is the edge of the nearest line towards the anchor. */
  #pointAt({ clientX, clientY }, side, anchor) {
    const { scroller, items } = this.#list;
    const { top, bottom } = scroller.getBoundingClientRect();
    const pointer = { clientX, clientY: clamp(clientY, top + 1, bottom - 1) };
    const [item, node] = this.#list.itemUnder(pointer.clientY);
    const hasText = ({ at, row }) => row && this.#content.placeIn(at, side);
    if (hasText(item)) return { at: item.at, column: columnAt(this.#codeIn(node, side), pointer) };
    const isBelow = item.at >= anchor.at;
    const nearest = isBelow
      ? items.findLast((each) => each.at <= item.at && hasText(each))
      : items.find((each) => each.at > item.at && hasText(each));
    if (!nearest) return anchor;
    return Selection.ofRows(this.#content, side, nearest.at, nearest.at)[isBelow ? "end" : "start"];
  }
}
