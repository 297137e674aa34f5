// A scrolling list that draws only the rows in view.

import { element } from "report/page/dom.js";

const MARGIN = 300;

export class VirtualList {
  #tops = new Float64Array(1);
  #drawn = new Map();
  #drawRow;
  #window = element("div.rows");

  constructor(scroller, drawRow) {
    this.scroller = scroller;
    this.#drawRow = drawRow;
    scroller.append(this.#window);
    scroller.addEventListener("scroll", () => this.#draw(), { passive: true });
  }

  /** A height may be a little off: rows flow, so they never overlap. */
  setHeights(heights) {
    this.#tops = new Float64Array(heights.length + 1);
    heights.forEach((height, row) => {
      this.#tops[row + 1] = this.#tops[row] + height;
    });
    this.#window.style.minHeight = `${this.#tops.at(-1)}px`;
    this.redraw();
  }

  redraw() {
    this.#drawn.clear();
    this.#window.style.paddingTop = 0;
    this.#window.replaceChildren();
    this.#draw();
  }

  get topRow() {
    return this.#rowAt(this.scroller.scrollTop);
  }

  /** Puts a row this share of the way down the view. */
  scrollTo(row, share = 0) {
    this.scroller.scrollTop = this.#tops[row] - share * this.scroller.clientHeight;
    this.#draw();
  }

  /** Scrolls a little for a row that is just outside the view, and centres one that is far off. */
  bringIntoView(row) {
    const { scrollTop, clientHeight } = this.scroller;
    const above = scrollTop - this.#tops[row];
    const below = this.#tops[row + 1] - scrollTop - clientHeight;
    if (Math.max(above, below) > 60) this.scrollTo(row, 0.3);
    else if (above > 0) this.scroller.scrollTop -= above;
    else if (below > 0) this.scroller.scrollTop += below;
  }

  #rowAt(y) {
    let [low, high] = [0, this.#tops.length - 2];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (this.#tops[middle] <= y) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  /** Rows that stay are left alone, so that focus and selected text survive scrolling. */
  #draw() {
    if (this.#tops.length === 1) return;
    const { scrollTop, clientHeight } = this.scroller;
    const first = this.#rowAt(scrollTop - MARGIN);
    const last = this.#rowAt(scrollTop + clientHeight + MARGIN);
    for (const [row, node] of this.#drawn) {
      if (row < first || row > last) {
        node.remove();
        this.#drawn.delete(row);
      }
    }
    for (let row = last, next = null; row >= first; next = this.#drawn.get(row--)) {
      if (!this.#drawn.has(row)) {
        this.#drawn.set(row, this.#window.insertBefore(this.#drawRow(row), next));
      }
    }
    this.#window.style.paddingTop = `${this.#tops[first]}px`;
  }
}
