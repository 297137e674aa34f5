// Keeps how far an element is scrolled in the state.

import { keep } from "report/page/route.js";

/** Calls `listener` when the reader scrolls. Returns a function for the page's own scrolling. */
export function onScrollByReader(scroller, listener) {
  const position = () => [scroller.scrollTop, scroller.scrollLeft].join();
  let known = position();
  scroller.addEventListener("scroll", () => {
    if (position() === known || !scroller.checkVisibility()) return;
    known = position();
    listener();
  });
  return (scroll) => {
    scroll();
    known = position();
  };
}

/** Returns `restore(state, element)`, which shows the element if the state has no position. */
export function keptScroll(scroller, parameter, block = "start") {
  const quietly = onScrollByReader(scroller, () =>
    keep({ [parameter]: Math.round(scroller.scrollTop) }),
  );
  return (state, element) =>
    quietly(() => {
      scroller.scrollTop = state[parameter] ?? 0;
      if (!state[parameter]) element?.scrollIntoView({ block });
    });
}
