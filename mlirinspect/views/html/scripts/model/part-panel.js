// Says what the chosen part of the model is, and links to it in the other views.

import { layersAround, originsIn } from "report/model/parts.js";
import { index, linesFrom } from "report/page/data.js";
import { counted, element, number } from "report/page/dom.js";
import { highlighted } from "report/page/highlight.js";
import { changeLink } from "report/page/links.js";
import { link } from "report/page/url.js";

const HINT = "Click a layer to unfold it, and an op for its line. The arrow keys do the same.";

const linkTo = (tag, state, attributes, ...children) =>
  element(tag, { href: link(state), ...attributes }, ...children);
const section = (title, items) =>
  items.length > 0 && element("section", {}, element("h3.label", {}, title), items);

/** It folds the layer, so that what is around it shows. */
const crumb = (layer) => changeLink("a", { part: layer.id, open: "0", at: null }, {}, layer.name);

/** `asked` are the origins that a link was about, and `source` is the snapshot of step 0. */
export function aboutPart(part, { origins, source, asked, colours }) {
  const ids = new Set(originsIn(part));
  const copies = copiesOf(part, origins);
  const copy = copies.find((each) => each.ids.some((id) => asked.has(id))) ?? copies[0];
  const { first } = linesFrom(source, new Set(copy.ids.slice(0, 1)));
  const origin = part.copies && origins[copy.ids[0]];
  const figure = colours.figures.get(part);
  const inIr = { view: "ir", step: colours.step ?? 0, mode: "ir", op: copy.ids[0] };
  return [
    element(
      "header",
      {},
      element("nav", { "aria-label": "Layers around it" }, layersAround(part).reverse().map(crumb)),
      element("h2", {}, origin?.op ?? part.name),
      copy.layer && element("code.layer", {}, copy.layer),
      element("p.muted", {}, sizeOf(part, ids, copies)),
      figure && element(`p.chip.${colours.tone}`, {}, colours.text(figure)),
    ),
    part.parent
      ? element(
          "p.buttons",
          {},
          linkTo("a.button", { view: "lineage", ...copy.subject }, { "data-key": "t" }, "Trace"),
          linkTo(
            "a.button",
            origin ? inIr : { ...inIr, op: copy.ids.join() },
            { "data-key": "i" },
            "Show in the IR",
          ),
        )
      : element("p.muted", {}, HINT),
    section("Blockers", findings("blocker", index.model.blockers, ids)),
    section("Workarounds", findings("workaround", index.model.workarounds, ids)),
    section("Python", origin?.frames.slice(0, 1).map((frame) => line(frame, origin)) ?? []),
    section("Imported as", origin ? [code(source.lines[first].trim(), "mlir")] : []),
    section(`${number(copies.length)} copies`, copies.length > 1 ? copies.map(copyLink) : []),
  ].filter(Boolean);
}

/** Each has its `ids`, its `layer`, and the `subject` by which the lineage view follows it. */
function copiesOf(part, origins) {
  if (part.copies) {
    return part.copies.map((ids) => ({
      ids,
      layer: origins[ids[0]].layer,
      subject: { op: ids[0] },
    }));
  }
  const ids = originsIn(part);
  if (!part.paths.length) return [{ ids, subject: { op: ids.join() } }];
  return part.paths.map((layer) => ({
    ids: ids.filter((id) => `${origins[id].layer}.`.startsWith(`${layer}.`)),
    layer,
    subject: { layer },
  }));
}

function sizeOf({ ops, parts }, ids, copies) {
  if (!parts) return null;
  const rest = ids.size > ops ? `, and ${number(ids.size - ops)} constants and lists` : "";
  return `${counted(ops, "op")}${copies.length > 1 ? " in all copies" : ""}${rest}`;
}

function findings(kind, all, ids) {
  return all.flatMap(({ title, detail, origins }, at) => {
    const count = origins.filter((id) => ids.has(id)).length;
    if (!count) return [];
    return element(
      "p",
      {},
      linkTo("a", { view: "overview", [kind]: at + 1 }, {}, element("code", {}, title)),
      kind === "blocker" && element("span.muted", {}, ` ${counted(count, "place")}`),
      element("small", {}, detail.replaceAll("`", "")),
    );
  });
}

function line([file, line, text], { layer }) {
  const state = { view: "lineage", file, line, layer };
  const name = `${file.split("/").at(-1)}:${line}`;
  return element(
    "div",
    {},
    linkTo("a", state, { title: file }, name),
    text && code(text, "python"),
  );
}

const code = (text, language) => element("pre", {}, highlighted(text, language));

const copyLink = ({ layer, subject }) =>
  linkTo(
    "a.copy",
    { view: "lineage", ...subject },
    {},
    element("code", {}, layer || "the model itself"),
  );
