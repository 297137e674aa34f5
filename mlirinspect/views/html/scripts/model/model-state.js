// The state of the Model view.
//
// `part` is the chosen part, and `open` lists the unfolded ones or is "all". `colour` names the
// colouring, and `zoom` and `at` belong to the camera. A link from another view instead says what it
// is about: a `blocker` or a `workaround` by its number, or ops as the lineage view names them.

import { followed } from "report/lineage/following.js";
import { layersAround, originsIn, shownParts, withLayers } from "report/model/parts.js";
import { index } from "report/page/data.js";

/** No more layers open by themselves once this many parts are shown. */
const MOST_PARTS_AT_FIRST = 500;

/** The origins that the link to this view was about. */
export function subject(origins, state) {
  const { blockers, workarounds } = index.model;
  const finding = blockers[state.blocker - 1] ?? workarounds[state.workaround - 1];
  return finding?.origins ?? followed(origins, state).map(({ id }) => id);
}

/** Unless one was chosen, it is the layer or the first op that was asked for, or is marked. */
export function chosenPart(model, state, asked, marked) {
  if (model.parts[Number(state.part)]) return model.parts[Number(state.part)];
  const ops = model.opsOf(asked);
  if (!ops.length) return model.opsOf(marked)[0] ?? model.root;
  if (!state.layer || state.line) return ops[0];
  const isAskedFor = (part) => part.paths?.includes(state.layer);
  const holdsAll = (part) => new Set(originsIn(part)).isSupersetOf(new Set(asked));
  return withLayers(ops[0]).find(isAskedFor) ?? withLayers(ops[0]).find(holdsAll) ?? model.root;
}

/** The chosen part is always shown. */
export function openParts(model, { open }, chosen, wanted) {
  const layers = model.parts.filter(({ parts }) => parts);
  if (open === "all") return new Set(layers);
  const listed = new Set(open?.split(",").map(Number));
  const parts = new Set([model.root, ...layersAround(chosen)]);
  if (open) return parts.union(new Set(layers.filter(({ id }) => listed.has(id))));

  let shown = shownParts(model.root, parts).length;
  const ops = model.opsOf(wanted);
  for (const layer of ops.length
    ? ops.flatMap((op) => layersAround(op).reverse())
    : trunk(model.root)) {
    if (shown < MOST_PARTS_AT_FIRST && !parts.has(layer)) {
      parts.add(layer);
      shown += layer.parts.length;
    }
  }
  return parts;
}

/** The layers that hold much of the model, as far down as they have layers of their own. */
function trunk(root, part = root) {
  const isLarge = ({ ops, parts }) => ops > root.ops / 3 && parts?.some((it) => it.parts);
  const large = part.times > 1 ? [] : part.parts.filter(isLarge);
  return large.flatMap((child) => [child, ...trunk(root, child)]);
}

export const writeOpen = (open) =>
  [...open]
    .map(({ id }) => id)
    .sort((a, b) => a - b)
    .join();
