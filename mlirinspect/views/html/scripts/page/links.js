// Links within the page. They are real links, which can be copied or opened in a new tab.

import { element, setAttribute } from "report/page/dom.js";
import { go, lastState, route, save } from "report/page/route.js";
import { link, parse } from "report/page/url.js";

const targets = new WeakMap();

/** `target()` gives a state. It is asked again on a click, as the reader may have moved since. */
export function pointTo(anchor, target) {
  targets.set(anchor, target);
  const state = target();
  setAttribute(anchor, "href", state && link(state));
  return anchor;
}

/** A link that changes a part of the state, and leaves the rest. */
export const changeLink = (tag, changes, attributes, ...children) =>
  pointTo(element(tag, attributes, ...children), () => ({ ...route(), ...changes }));

export const opensElsewhere = (event) => event.ctrlKey || event.metaKey || event.shiftKey;

export function listenToLinks() {
  addEventListener("click", (event) => {
    const anchor = event.target.closest("a[href]");
    if (!anchor || event.defaultPrevented || opensElsewhere(event)) return;
    const href = anchor.getAttribute("href");
    if (!href.startsWith("#")) return save();
    event.preventDefault();
    // After a click with the mouse, the focus goes to the view, where the keys scroll.
    if (event.detail) anchor.blur();
    const target = targets.has(anchor) ? targets.get(anchor)() : parse(href);
    // The steps that were chosen for the lineage's panes outlast what is followed in them.
    if (target) go({ ...target, steps: target.steps ?? lastState(target.view)?.steps });
  });
}
