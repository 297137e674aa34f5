// What the lineage view follows: ops, a line of Python, a layer, or a line within a layer.

import { counted, element } from "report/page/dom.js";
import { linkWith } from "report/page/route.js";

export const isWithin = (layer, outer) => layer === outer || layer?.startsWith(`${outer}.`);

/** The origins that the URL selects. A line selects all that it calls. */
export function selected(origins, { op, file, line, layer }) {
  if (op) return op.split(",").flatMap((id) => origins[Number(id)] ?? []);
  if (!line && !layer) return [];
  const isHere = (frame) => frame[0] === file && `${frame[1]}` === line;
  return origins.filter(
    (origin) => (!layer || isWithin(origin.layer, layer)) && (!line || origin.frames.some(isHere)),
  );
}

export function describe(selection, { op, file, line, layer }) {
  const chip = (text, without) =>
    element("a.chip.removable", { href: linkWith(without), title: "Stop following this" }, text);
  if (!op && !line && !layer) {
    return [element("span.muted", {}, "Click a layer, a line of source or an op to follow it.")];
  }
  const names = [...new Set(selection.map((origin) => origin.op))];
  return [
    element("span", {}, "Following"),
    op && chip(names.slice(0, 3).join(", ") + (names.length > 3 ? ", …" : ""), { op: null }),
    line && chip(`${file?.split("/").at(-1)}:${line}`, { line: null }),
    layer && chip(layer, { layer: null }),
    element("span.muted", {}, `${counted(selection.length, "op")} of the source`),
  ];
}
