// The state of the IR view.
//
// `step`, `from` and `mode` choose what is shown. `line` and `side` are the cursor, and `value` is
// marked, with its `uses` listed. Without a line, the cursor goes to the op that `was` on a line of
// another step, as in "17:120", or else to what the origins in `op` have become. `q` is the search.
// The rest belongs to the step's summary and to the code pane.

import { index } from "report/page/data.js";
import { lastState, route } from "report/page/route.js";

const MODES = ["ir", "split", "unified"];
const narrow = matchMedia("(max-width: 760px)");

export const stepWith = (id) => index.steps.find((each) => `${each.id}` === `${id}`);

/** The `caption` says what is on the screen: a comparison of stages has its own. */
export function chosen({ step: id = index.first_step, from, mode: asked }) {
  const step = stepWith(id) ?? stepWith(index.first_step);
  // A pass that changed nothing is not shown as its whole stage, unless that is asked for.
  const base =
    step.bases.find((each) => `${each.id}` === from) ??
    step.bases.find((each) => !each.caption || step.opens_as_diff);
  const usual = step.opens_as_diff || from ? (narrow.matches ? "unified" : "split") : "ir";
  const mode = !base ? "ir" : MODES.includes(asked) ? asked : usual;
  return { step, base, mode, caption: (mode !== "ir" && base.caption) || step };
}

/** The change that puts the cursor on a place, or nowhere, and shows it. */
export const atPlace = (place) => ({
  line: place && place.line + 1,
  side: place?.side === "left" ? "left" : null,
  op: null,
  was: null,
  value: null,
  scroll: null,
  select: null,
});

/**
 * The pass of another step, shown in the way that the reader has asked for. It opens at the op that
 * is `followed`, given as `{ op, was }`. Without one, or on the way back, it opens where it was left.
 */
export function atStep(id, followed) {
  const { step, mode, q, summary, was } = route();
  const last = lastState("ir", id);
  const isBack = [step, was?.split(":")[0]].includes(`${id}`);
  const place = last && !last.from && (isBack || !followed) ? last : followed;
  return { view: "ir", step: id, ...place, mode, q, summary };
}
