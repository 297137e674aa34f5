// What the lineage view follows: ops, a line of Python, a layer, or a line within a layer.
//
// In the state those are `op`, `file` with `line`, and `layer`. `steps` are the steps of the panes.

import { index } from "report/page/data.js";
import { counted, element } from "report/page/dom.js";
import { pointTo } from "report/page/links.js";
import { route } from "report/page/route.js";
import { link } from "report/page/url.js";

export const isWithin = (layer, outer) => layer === outer || layer?.startsWith(`${outer}.`);

/** The part of a state that says what is followed. */
export const subjectOf = ({ op, file, line, layer }) => ({ op, file, line, layer });

/** The state that follows something else. Each pane goes to where that is. */
export function follow(subject) {
  const { steps, opened } = route();
  return { view: "lineage", ...subject, steps, opened };
}

/** A file can be given by the end of its path. Of several, one with ops on the line is meant. */
export function fileNamed(origins, { file, line }) {
  const frames = origins.flatMap(({ frames }) => frames);
  if (frames.some(([path]) => path === file)) return file;
  const fitting = frames.filter(([path]) => path.endsWith(`/${file}`));
  return (fitting.find((frame) => `${frame[1]}` === line) ?? fitting[0])?.[0];
}

/** The origins that a state follows. A line stands for all that it calls. */
export function followed(origins, { op, file, line, layer }) {
  if (op) return op.split(",").flatMap((id) => origins[Number(id)] ?? []);
  if (!line && !layer) return [];
  const path = line && fileNamed(origins, { file, line });
  const isHere = (frame) => frame[0] === path && `${frame[1]}` === line;
  return origins.filter(
    (origin) => (!layer || isWithin(origin.layer, layer)) && (!line || origin.frames.some(isHere)),
  );
}

export function describe(origins, state) {
  const { op, file, line, layer } = state;
  const chip = (text, without) =>
    pointTo(element("a.chip.removable", { title: "Stop following this" }, text), () =>
      follow({ ...subjectOf(state), ...without }),
    );
  if (!op && !line && !layer) {
    return [element("span.muted", {}, "Click a layer, a line of source or an op to follow it.")];
  }
  if (op && !origins.length) {
    return [
      element("span.muted", {}, "This line has no known origin, so there is none to follow."),
    ];
  }
  const names = [...new Set(origins.map((origin) => origin.op))];
  return [
    element("span", {}, "Following"),
    op && chip(names.join(", "), { op: null }),
    line && chip(`${file?.split("/").at(-1)}:${line}`, { line: null }),
    layer && chip(layer, { layer: null }),
    element("span.muted", {}, counted(origins.length, "imported op")),
    index.model &&
      origins.length > 0 &&
      element(
        "a.button",
        { "data-key": "m", href: link({ view: "model", ...subjectOf(state) }) },
        "Show in the model",
      ),
  ];
}
