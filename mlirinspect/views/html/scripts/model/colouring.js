// What the parts of the model are coloured by.
//
// A colouring has a `legend`, a `tone`, and for each part that it concerns a figure in `figures`.
// It words a figure with `text`, and gives it a `heat` from 0 to 4. A repeated part has the figure
// of all its copies together. `marked` are the origins whose layers open unfolded. If it
// `isRanked`, `n` goes to the next smaller figure, and not to the next in the program.

import { withLayers } from "report/model/parts.js";
import { index, loadOpsByOrigins } from "report/page/data.js";
import { counted, number } from "report/page/dom.js";

const sum = (a, b) => a + b;

export function colouring(name, model) {
  const { blockers, workarounds, errors } = index.model;
  if (name === "blockers") return ofPlaces(blockers, model);
  if (name === "workarounds") return ofWorkarounds(workarounds, model);
  if (name.endsWith("error")) return ofErrors(errors, name === "own-error", model);
  return ofOps(index.steps[name], model);
}

/** Each item is `[origins, amount]`, and counts once for every part that holds any of them. */
function figuresOf(items, model, combine = sum) {
  const figures = new Map();
  for (const [ids, amount] of items) {
    for (const part of new Set(model.opsOf(ids).flatMap(withLayers))) {
      figures.set(part, combine(figures.get(part) ?? 0, amount));
    }
  }
  return figures;
}

function ofPlaces(blockers, model) {
  const marked = blockers.flatMap(({ origins }) => origins);
  return {
    legend: "A place is one imported op that fails. A repeated layer counts all its copies.",
    tone: "bad",
    marked,
    figures: figuresOf(
      marked.map((id) => [[id], 1]),
      model,
    ),
    text: (count) => counted(count, "place"),
    heat: () => 3,
  };
}

function ofWorkarounds(workarounds, model) {
  return {
    legend: "The ops of the lines where a workaround was applied.",
    tone: "good",
    marked: workarounds.flatMap(({ origins }) => origins),
    figures: figuresOf(
      workarounds.map(({ origins }) => [origins, 1]),
      model,
    ),
    text: (count) => counted(count, "workaround"),
    heat: () => 3,
  };
}

function ofErrors(errors, isOwn, model) {
  const items = errors
    .map(([id, error, own]) => [[id], isOwn ? own : error])
    .filter(([, it]) => it);
  return {
    legend: "The largest error in each part, in multiples of the tolerance. Above 1 is wrong.",
    tone: "bad",
    marked: errors.flatMap(([id, , own]) => (own > 1 ? id : [])),
    isRanked: isOwn,
    figures: figuresOf(items, model, Math.max),
    text: (error) => `${error.toLocaleString("en", digitsFor(error))}×`,
    heat: (error) => [0.1, 1, 100, 1e4].filter((level) => error > level).length,
  };
}

const digitsFor = (error) => ({
  maximumSignificantDigits: 2,
  notation: error < 1e-3 || error >= 1e6 ? "scientific" : "standard",
});

async function ofOps(step, model) {
  return {
    legend: `How many ops each part is at step ${step.id}. A repeated layer counts all its copies.`,
    tone: "warn",
    marked: [],
    isRanked: true,
    step: step.id,
    figures: figuresOf(await loadOpsByOrigins(step.snapshot), model),
    text: (count) => `${number(count)} at ${step.stage}`,
    heat: (count, largest) => Math.round(4 * Math.sqrt(count / largest)),
  };
}
