// Says where the line under the cursor came from, and where the marked value is used.

import { index, loadProvenance } from "report/page/data.js";
import { counted, element, number } from "report/page/dom.js";
import { link, linkWith } from "report/page/route.js";

const USES_LISTED = 5;

export function aboutValue({ name, definition, uses }) {
  const lineLink = (line) => element("a", { href: linkWith({ line: line + 1 }) }, number(line + 1));
  const lines = [...new Set(uses.map(({ line }) => line))];
  return element(
    "p.about-value",
    {},
    element("code", {}, name),
    definition && element("span", {}, "defined on line ", lineLink(definition.line)),
    element("span", {}, counted(uses.length, "use"), uses.length > 0 && ":"),
    lines.slice(0, USES_LISTED).map(lineLink),
    lines.length > USES_LISTED && "…",
  );
}

export async function aboutOrigins(ids) {
  if (!index.provenance) return null;
  const { origins } = await loadProvenance();
  const origin = origins[ids[0]];
  if (!origin) return element("p.muted", {}, "This line has no known origin.");
  const [file, line, source] = origin.frames[0] ?? [];
  return element(
    "p.about-origin",
    {},
    element(
      "a.button",
      { "data-key": "t", href: link({ view: "lineage", op: ids.join() }) },
      "Trace",
    ),
    element("code", {}, origin.op),
    ids.length > 1 && element("span", {}, `and ${counted(ids.length - 1, "other op")}`),
    origin.layer && element("code.layer", {}, origin.layer),
    file && element("span", { title: file }, `${file.split("/").at(-1)}:${line}`),
    source && element("code.muted", {}, source),
  );
}
