// Draws the unfolded parts of the model as nested boxes.

import { layersAround } from "report/model/parts.js";
import { arrange } from "report/model/stretching.js";
import { counted, element, svgElement } from "report/page/dom.js";

/** Gives the element of each part that is shown. That of the model itself holds all the others. */
export function draw(root, open) {
  const nodes = new Map();
  const arranged = arrange(root, open);
  nodes.set(root, drawInside(root, arranged, nodes));
  return nodes;
}

function drawInside(part, { width, height, boxes, lines }, nodes) {
  const edges = svgElement(
    "svg",
    { width, height, "aria-hidden": true },
    svgElement("path", { d: lines.join("") }),
  );
  const parts = part.parts.map((child, at) => placed(drawPart(child, boxes[at], nodes), boxes[at]));
  const labels = part.links.map(([text], at) =>
    placed(element("div.value", { title: text }, text), boxes[parts.length + at]),
  );
  const inside = element("div.inside", { role: "group" }, edges, labels, parts);
  Object.assign(inside.style, { width: `${width}px`, height: `${height}px` });
  return inside;
}

function drawPart(part, { inside }, nodes) {
  const { id, kind, name, times, parts } = part;
  const node = element(
    "div.part",
    { id: `part-${id}`, role: "treeitem", "aria-expanded": parts && `${Boolean(inside)}` },
    element(
      "div.title",
      { title: name },
      element("span.name", {}, name),
      times > 1 && element("span.times", {}, `×${times}`),
      parts && !inside && element("small", {}, contentsOf(part)),
    ),
    element("span.figure"),
    inside && drawInside(part, inside, nodes),
  );
  Object.assign(node.dataset, { part: id, kind });
  node.classList.toggle("sunken", Boolean(inside) && layersAround(part).length % 2 === 0);
  nodes.set(part, node);
  return node;
}

/** What one copy of a folded part holds. */
function contentsOf({ parts }) {
  const opsIn = (part) => (part.parts ? part.times * sumOf(part.parts) : 1);
  const sumOf = (some) => some.reduce((sum, part) => sum + opsIn(part), 0);
  return parts.length === 1 && !parts[0].parts ? parts[0].name : counted(sumOf(parts), "op");
}

function placed(node, { x, y, width, height }) {
  const pixels = { left: x - width / 2, top: y, width, height };
  for (const [name, value] of Object.entries(pixels)) node.style[name] = `${value}px`;
  return node;
}
