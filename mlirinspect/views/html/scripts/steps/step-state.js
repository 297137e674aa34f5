// The state of the IR view.
//
// `step`, `from` and `mode` choose what is shown. `line` and `side` are the cursor, and `value` is
// marked, with its `uses` listed. Without a line, the cursor goes to what the origins in `op` have
// become. `q` is the search. The rest belongs to the step's summary and to the code pane.

import { index } from "report/page/data.js";
import { lastState, route } from "report/page/route.js";

const MODES = ["ir", "split", "unified"];
const narrow = matchMedia("(max-width: 760px)");

/** The `caption` says what is on the screen: a comparison of stages has its own. */
export function chosen({ step: id = index.first_step, from, mode: asked }) {
  const byId = (wanted) => index.steps.find((each) => `${each.id}` === `${wanted}`);
  const step = byId(id) ?? byId(index.first_step);
  const base = step.bases.find((each) => `${each.id}` === from) ?? step.bases[0];
  const usual = step.opens_as_diff || from ? (narrow.matches ? "unified" : "split") : "ir";
  const mode = !base ? "ir" : MODES.includes(asked) ? asked : usual;
  return { step, base, mode, caption: (mode !== "ir" && base.caption) || step };
}

/** The change that puts the cursor on a place, or nowhere, and shows it. */
export const atPlace = (place) => ({
  line: place && place.line + 1,
  side: place?.side === "left" ? "left" : null,
  op: null,
  value: null,
  scroll: null,
  select: null,
});

/**
 * Another step, shown in the way that the reader has asked for. One in which the reader has moved
 * opens where it was left. Any other opens at what the cursor's `origins` are there.
 */
export function atStep(id, origins) {
  const { mode, q, summary } = route();
  const last = lastState("ir", id) ?? {};
  const place = last.line || last.scroll || !origins ? last : { from: last.from, op: origins };
  return { view: "ir", step: id, ...place, mode, q, summary };
}
