// A scrolling list that draws only the items in view.

import { element } from "report/page/dom.js";
import { firstWhere } from "report/page/sorted.js";

const MARGIN = 300;

export class VirtualList {
  items = [];
  /** Where each item starts, and where the last one ends. */
  tops = new Float64Array(1);

  #nodes = new Map();
  #drawItem;
  #onDrawn;
  #window = element("div.rows");

  constructor(scroller, drawItem, onDrawn) {
    this.scroller = scroller;
    [this.#drawItem, this.#onDrawn] = [drawItem, onDrawn];
    scroller.append(this.#window);
    scroller.addEventListener("scroll", () => this.draw(), { passive: true });
  }

  /** A height may be a little off: items flow, so they never overlap. */
  setItems(items, heightOf) {
    this.items = items;
    this.tops = new Float64Array(items.length + 1);
    items.forEach((item, at) => {
      this.tops[at + 1] = this.tops[at] + heightOf(item);
    });
    this.#window.style.minHeight = `${this.tops.at(-1)}px`;
    this.clear();
  }

  /** `[item, node]` for all that are drawn, in order. */
  get drawn() {
    return [...this.#nodes].sort(([a], [b]) => a - b).map(([at, node]) => [this.items[at], node]);
  }

  /** The position of the item at the top of the view. */
  get top() {
    return this.#positionAt(this.scroller.scrollTop);
  }

  /** `[item, node]` at a height of the window, or else the last that is drawn. */
  itemUnder(clientY) {
    const { drawn } = this;
    const at = firstWhere(drawn, ([, node]) => node.getBoundingClientRect().bottom > clientY);
    return drawn[at] ?? drawn.at(-1);
  }

  clear() {
    this.#nodes.clear();
    this.#window.style.paddingTop = 0;
    this.#window.replaceChildren();
  }

  /** Items that stay in view are left alone. */
  draw() {
    if (!this.items.length) return;
    const { scrollTop, clientHeight } = this.scroller;
    const first = this.#positionAt(scrollTop - MARGIN);
    const last = this.#positionAt(scrollTop + clientHeight + MARGIN);
    for (const [at, node] of this.#nodes) {
      if (at < first || at > last) {
        node.remove();
        this.#nodes.delete(at);
      }
    }
    for (let at = last, next = null; at >= first; next = this.#nodes.get(at--)) {
      if (!this.#nodes.has(at)) {
        this.#nodes.set(at, this.#window.insertBefore(this.#drawItem(this.items[at]), next));
      }
    }
    this.#window.style.paddingTop = `${this.tops[first]}px`;
    this.#onDrawn();
  }

  #positionAt(y) {
    const after = firstWhere(this.tops, (top) => top > y);
    return Math.max(Math.min(after, this.items.length) - 1, 0);
  }
}
