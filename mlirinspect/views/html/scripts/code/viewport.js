// How far a pane is scrolled, said in lines so that it holds when the layout or the folds change.
//
// In the state, `scroll` is "840:-6" if line 840 starts 6 pixels above the pane's top, or ":120" if
// the cursor is in view, 120 pixels down. A third number is the scroll to the right. Without
// `scroll`, the pane's home line stands a little way down.

import { LINE_HEIGHT } from "report/code/code-row.js";
import { placeOf, readPlace, writePlace } from "report/code/content.js";
import { onScrollByReader } from "report/page/kept-scroll.js";
import { firstWhere } from "report/page/sorted.js";

const HOME_SHARE = 0.3;

export class Viewport {
  #list;
  #quietly;

  constructor(list, onScroll) {
    this.#list = list;
    this.#quietly = onScrollByReader(list.scroller, onScroll);
  }

  /** The position in the list of a row, or of the fold that holds it. */
  positionOf(at) {
    const { items } = this.#list;
    return firstWhere(items, (item) => (item.foldedUntil ?? item.at + 1) > at);
  }

  isInView(at) {
    const offset = at === undefined ? -1 : this.#offsetOf(this.positionOf(at));
    return offset >= 0 && offset <= this.#lowest;
  }

  describe(content, cursor) {
    const { items, top, scroller } = this.#list;
    const at = content.rowOf(cursor);
    const isAtCursor = this.isInView(at);
    let position = isAtCursor ? this.positionOf(at) : top;
    while (items[position + 1] && !items[position].row) position++;
    const line = isAtCursor ? "" : writePlace(placeOf(content.rows[items[position].at]));
    const right = Math.round(scroller.scrollLeft);
    return `${line}:${Math.round(this.#offsetOf(position))}${right ? `:${right}` : ""}`;
  }

  restore(content, home, text = "") {
    const { scroller, tops } = this.#list;
    const [line, given, right = 0] = text.split(":");
    const at = content.rowOf(line ? readPlace(line) : home);
    const offset = given ?? Math.round(HOME_SHARE * scroller.clientHeight);
    this.#quietly(() => {
      const down = line ? offset : Math.min(offset, this.#lowest);
      scroller.scrollTop = at === undefined ? 0 : tops[this.positionOf(at)] - down;
      this.#list.draw();
      // The rows that are drawn give the pane its width.
      scroller.scrollLeft = right;
    });
  }

  /** Scrolls no more than it must. */
  bringIntoView(at) {
    const { scroller, tops } = this.#list;
    const position = this.positionOf(at);
    const least = tops[position + 1] - scroller.clientHeight;
    this.#quietly(() => {
      scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, least), tops[position]);
    });
  }

  #offsetOf(position) {
    return this.#list.tops[position] - this.#list.scroller.scrollTop;
  }

  get #lowest() {
    return this.#list.scroller.clientHeight - LINE_HEIGHT;
  }
}
