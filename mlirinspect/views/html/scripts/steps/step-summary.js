// What stands above a step's code: its diagnostics, and what it rewrote.

import { placeOf } from "report/code/content.js";
import { counted, element, fill, find, findAll, number } from "report/page/dom.js";
import { changeLink } from "report/page/links.js";
import { keep, route } from "report/page/route.js";
import { atPlace } from "report/steps/step-state.js";

export function showSummary({ step, caption }, diff) {
  fill(find("#diagnostics"), diagnostics(step, caption));
  find("#rewrites").hidden = !diff;
  if (!diff) return;
  fill(find("#rewrite-count"), `${counted(diff.rewrites.length, "kind")} of rewrite`);
  fill(find("#tally"), tally(diff));
  fill(find("#rewrites tbody"), rewriteRows(diff));
  find("#rewrites > div").scrollTop = 0;
}

/** The state's `summary` closes the list of rewrites, and its `notes` are those that are open. */
export function showOpen({ summary, notes }) {
  find("#rewrites").open = !summary;
  findAll("#diagnostics details").forEach((note, at) => {
    note.open = Boolean(notes?.split(",").includes(`${at}`));
  });
}

export function listenToSummary() {
  const onToggle = () => {
    const summary = find("#rewrites").open ? "" : "closed";
    const notes = `${findAll("#diagnostics details").flatMap(({ open }, at) => (open ? at : []))}`;
    const state = route();
    // `showOpen` causes these events too.
    if (state.view !== "ir") return;
    if (summary !== (state.summary ?? "") || notes !== (state.notes ?? ""))
      keep({ summary, notes });
  };
  find("#ir").addEventListener("toggle", onToggle, { capture: true });
}

function diagnostics({ notes }, { remarks }) {
  const items = notes.map(({ severity, headline, detail, line }) => {
    const summary = [
      element("b", {}, `${severity}: `),
      headline,
      line != null &&
        changeLink("a", atPlace({ side: "right", line }), {}, `line ${number(line + 1)}`),
    ];
    return detail
      ? element(
          "details.note.disclosure",
          { "data-severity": severity },
          element("summary", {}, element("span", {}, summary)),
          element("pre", {}, detail),
        )
      : element("p.note", { "data-severity": severity }, summary);
  });
  return [items, remarks.map((remark) => element("p.remark", {}, remark))].flat();
}

function tally({ tally, words_stop_after: limit }) {
  const signs = { added: "+", removed: "−", changed: "~", moved: "↕" };
  const parts = Object.entries(tally)
    .filter(([, count]) => count)
    .map(([kind, count]) => element(`span.${kind}`, {}, `${signs[kind]}${number(count)} ${kind}`));
  if (parts.length) parts.unshift(element("span", {}, "ops:"));
  if (limit)
    parts.push(element("span", {}, `(words are marked in the first ${number(limit)} lines)`));
  return parts.length ? parts : [element("span", {}, "No op differs")];
}

function opList(ops) {
  return ops.map((op) => {
    const search = { ...atPlace(null), q: op.replace(/^(?:func|builtin)\./, "") };
    const name = op.replace(/^torch\.(?=aten|prim)/, "");
    return changeLink("a.op", search, { title: `Find ${op}` }, name);
  });
}

function rewriteRows({ rewrites }) {
  return rewrites.map(({ kind, count, before, after, row: [left, right] }) => {
    const first = { ...atPlace(placeOf({ left, right })), q: null };
    const what =
      kind === "replaced"
        ? [opList(before), element("span.arrow", {}, "→"), opList(after)]
        : [opList(before.length ? before : after), element("span.muted", {}, ` ${kind}`)];
    const times = changeLink("a", first, { title: "Show the first" }, `${number(count)}×`);
    return element("tr", {}, element("td.times", {}, times), element("td", {}, ...what));
  });
}
