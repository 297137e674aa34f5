// Says where the line under the cursor came from, and where the marked value is used.

import { index, loadProvenance } from "report/page/data.js";
import { counted, element, number } from "report/page/dom.js";
import { changeLink } from "report/page/links.js";
import { link } from "report/page/url.js";
import { atPlace } from "report/steps/step-state.js";

const USES_IN_THE_BAR = 5;

const linesOf = (uses) => [...new Set(uses.map(({ line }) => line))];

/** The value stays marked. */
function lineLink({ name, side }, line, ...more) {
  const changes = { ...atPlace({ side, line }), value: name };
  return changeLink("a", changes, { "data-use": line }, number(line + 1), more);
}

export function aboutValue(traced, isListed) {
  const { name, definition, uses } = traced;
  const lines = linesOf(uses);
  const label = isListed ? "Close the list" : "List all";
  return element(
    "p.about-value",
    {},
    element("code", {}, name),
    definition && element("span", {}, "defined on line ", lineLink(traced, definition.line)),
    element("span", {}, counted(uses.length, "use"), uses.length > 0 && ":"),
    lines.slice(0, USES_IN_THE_BAR).map((line) => lineLink(traced, line)),
    (isListed || lines.length > USES_IN_THE_BAR) &&
      changeLink("a.button", { uses: isListed ? null : "all" }, {}, label),
  );
}

export function listOfUses(traced, snapshot) {
  return linesOf(traced.uses).map((line) =>
    lineLink(traced, line, element("code", {}, snapshot.opAt(line))),
  );
}

export function hint({ hasOrigins }) {
  const ending = hasOrigins ? ", or a line for its origin." : ".";
  return element("p.muted", {}, "Click a value for its definition and uses", ending);
}

export async function aboutOrigins({ hasOrigins, originsAt }, at) {
  if (!hasOrigins) return null;
  const ids = originsAt(at);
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
    index.model &&
      element(
        "a.button",
        { "data-key": "m", href: link({ view: "model", op: ids.join() }) },
        "Model",
      ),
    element("code", {}, origin.op),
    ids.length > 1 && element("span", {}, `and ${counted(ids.length - 1, "other op")}`),
    origin.layer && element("code.layer", {}, origin.layer),
    file && element("span", { title: file }, `${file.split("/").at(-1)}:${line}`),
    source && element("code.muted", {}, source),
  );
}
