// Follows a line from one step to another, through the diff between them.

import { readPlace } from "report/code/content.js";
import { index, loadJson } from "report/page/data.js";
import { stepWith } from "report/steps/step-state.js";

const isSame = (one, other) => one.snapshot.text === other.snapshot.text;

/** A pass that changed nothing has no diff, but an earlier step with the same snapshot has. */
const diffBetween = (old, next) =>
  index.steps
    .flatMap((each) => (isSame(each, next) ? each.bases : []))
    .find((base) => isSame(base, old))?.diff;

/** The line of `step` that `was` a line of another. Undefined if it is gone, or no diff tells. */
export async function sameLine(step, was = "") {
  const [id, written] = was.split(":");
  const [other, { side, line }] = [stepWith(id), readPlace(written)];
  if (!other || side === "left") return;
  if (isSame(step, other)) return line;
  const forward = diffBetween(other, step);
  const diff = forward ?? diffBetween(step, other);
  for (const [, left, right, length] of diff ? (await loadJson(diff)).streaks : []) {
    const [from, to] = forward ? [left, right] : [right, left];
    if (from != null && to != null && from <= line && line < from + length) return to + line - from;
  }
}
