// What stands above a step's code: its diagnostics, and what it rewrote.

import { counted, element, number } from "report/page/dom.js";
import { link, linkWith } from "report/page/route.js";

const NOWHERE = { line: null, side: null, value: null };

export function diagnostics(step) {
  const items = step.notes.map(({ severity, headline, detail, line }) => {
    const href = line != null && link({ view: "ir", step: step.id, mode: "ir", line: line + 1 });
    const summary = [
      element("b", {}, `${severity}: `),
      headline,
      href && element("a", { href }, `line ${number(line + 1)}`),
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
  return [items, step.remarks.map((remark) => element("p.remark", {}, remark))].flat();
}

export function tally({ tally, words_stop_after: limit }) {
  const signs = { added: "+", removed: "−", changed: "~", moved: "↕" };
  const parts = Object.entries(tally)
    .filter(([, count]) => count)
    .map(([kind, count]) => element(`span.${kind}`, {}, `${signs[kind]}${number(count)} ${kind}`));
  if (limit) parts.push(element("span", {}, `(words are marked in the first ${number(limit)})`));
  return parts.length ? parts : [element("span", {}, "No op differs")];
}

function opList(ops) {
  return ops.map((op) => {
    const href = linkWith({ q: op.replace(/^(?:func|builtin)\./, ""), ...NOWHERE });
    return element("a.op", { href, title: `Find ${op}` }, op.replace(/^torch\.(?=aten|prim)/, ""));
  });
}

export function rewriteRows({ rewrites, more_rewrites: more }) {
  const rows = rewrites.map(({ kind, count, before, after, row: [left, right] }) => {
    const place = right == null ? { line: left + 1, side: "left" } : { line: right + 1 };
    const href = linkWith({ ...NOWHERE, q: null, ...place });
    const what =
      kind === "replaced"
        ? [opList(before), element("span.arrow", {}, "→"), opList(after)]
        : [opList(before.length ? before : after), element("span.muted", {}, ` ${kind}`)];
    return element(
      "tr",
      {},
      element("td.times", {}, element("a", { href, title: "Show the first" }, `${number(count)}×`)),
      element("td", {}, ...what),
    );
  });
  const rest = element("td.muted", { colspan: 2 }, `and ${counted(more, "rarer rewrite")}`);
  return more ? [...rows, element("tr", {}, rest)] : rows;
}
