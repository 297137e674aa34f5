// Draws one row of a code pane, and tells beforehand how tall it will be.

import { counted, element } from "report/page/dom.js";
import { highlighted } from "report/page/highlight.js";

export const LINE_HEIGHT = 20;
export const FOLD_HEIGHT = 24;
const NOTE_PADDING = 16;
const SIGNS = { left: "−", right: "+" };

/** A wrapped line continues a little deeper than it starts. */
const hang = (text, columns) => Math.min(Math.max(text.search(/\S/), 0) + 2, columns >> 2);

/** Where a long line wraps: after a space, if there is one near enough. */
function breaksIn(text, columns) {
  const breaks = [];
  for (let start = 0, room = columns; text.length - start > room; start = breaks.at(-1)) {
    const space = text.slice(start, start + room).lastIndexOf(" ");
    breaks.push(start + (space > room / 3 ? space + 1 : room));
    room = columns - hang(text, columns);
  }
  return breaks;
}

export const textHeight = (text, columns) =>
  LINE_HEIGHT * (1 + breaksIn(text ?? "", columns).length);

export const noteHeight = ({ severity, headline }, columns) =>
  NOTE_PADDING + LINE_HEIGHT * Math.ceil((severity.length + headline.length + 2) / columns);

export function drawFold(lines, open) {
  return element("button.fold", { type: "button", click: open }, counted(lines, "line"));
}

export function drawNote({ severity, headline }) {
  const label = element("b", {}, `${severity}: `);
  return element("div.note", { "data-severity": severity }, label, headline);
}

export function drawLineNumber(side, line, href) {
  const attributes = {
    href,
    tabindex: -1,
    draggable: "false",
    "data-side": side,
    "data-line": line,
  };
  return line == null ? element("span.number") : element("a.number", attributes, `${line + 1}`);
}

export function drawCell({ side, line, kind, text, language, marks, flags, badge, columns }) {
  if (line == null) return element("div.cell.absent");
  const sign = kind === "same" ? (badge ?? "") : kind === "moved" ? "↕" : SIGNS[side];
  const breaks = breaksIn(text, columns).map((end) => ({ start: end - 1, end, kind: "break" }));
  const code = element("code", {}, highlighted(text, language, [...marks, ...breaks]));
  if (columns < Infinity) code.style.setProperty("--hang", `${hang(text, columns)}ch`);
  const tint = kind === "same" || kind === "moved" ? kind : side === "left" ? "removed" : "added";
  const cell = element("div.cell", { "data-side": side, "data-line": line });
  cell.classList.add(tint, ...flags);
  cell.append(element("span.sign", {}, sign), code);
  return cell;
}
