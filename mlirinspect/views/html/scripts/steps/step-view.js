// The IR view: one step as text, or as a diff against an earlier one.

import { CodePane } from "report/code/code-pane.js";
import { Content, placeOf } from "report/code/content.js";
import { index, linesFrom, loadJson, loadSnapshot } from "report/page/data.js";
import { counted, element, fill, find, findAll, number, setAttribute } from "report/page/dom.js";
import { change, route, whenShown } from "report/page/route.js";
import { changedWords, differs, diffRows, successors } from "report/steps/diff-rows.js";
import { sameLine } from "report/steps/same-line.js";
import { marksFor, matchesIn, neighbour, placesOf } from "report/steps/search.js";
import { aboutOrigins, aboutValue, hint, listOfUses } from "report/steps/status-bar.js";
import { StepControls } from "report/steps/step-controls.js";
import { atPlace, chosen } from "report/steps/step-state.js";
import { listenToSummary, showOpen, showSummary } from "report/steps/step-summary.js";
import { traceValue, valuesIn } from "report/steps/values.js";

const CONTEXT = 3;
const onRight = (line) => (line == null ? null : { side: "right", line });

export class StepView {
  /** `{ key, content, diff, changes }` */
  #loaded = {};
  /** The places that `n` and `p` visit. */
  #stops = [];
  #listedValue;
  #searched;
  #pane = new CodePane(find("#code"), {
    wrap: true,
    stateFor: (place, value) => ({ ...route(), ...atPlace(place), value, uses: null }),
  });
  #controls = new StepControls(this.#pane);

  keys = {
    ...this.#pane.keys,
    n: () => this.#jump(1),
    p: () => this.#jump(-1),
    v: () => this.#markNextValue(),
  };

  constructor() {
    const search = find("#search");
    search.addEventListener("input", () => whenShown(() => this.#search(search.value)));
    search.addEventListener("keydown", ({ key, shiftKey }) => {
      if (key === "Enter") whenShown(() => this.#jump(shiftKey ? -1 : 1));
    });
    listenToSummary();
    find("#next-stop").addEventListener("click", this.keys.n);
    find("#previous-stop").addEventListener("click", this.keys.p);
    find("#unfold").addEventListener("click", this.keys.e);
    find("#download").addEventListener("click", () => this.#download());
  }

  async show(state) {
    const choice = chosen(state);
    // The state keeps a line of the left side for when the reader goes back to the diff.
    const namesLeft = state.side === "left" || state.scroll?.startsWith("-");
    const needsDiff = Boolean(choice.base && (choice.mode !== "ir" || namesLeft));
    const key = [choice.step.id, choice.base?.id, choice.mode, needsDiff].join();
    if (key !== this.#loaded.key) {
      this.#loaded = { key, ...(await load(choice, needsDiff)) };
      showSummary(choice, this.#loaded.diff);
    }
    const { content, diff, changes } = this.#loaded;
    const { q: query = "", value } = state;
    this.#stops = query ? placesOf(query, content) : changes;
    const cursor = this.#cursorIn(state, await sameLine(choice.step, state.was));
    const snapshot = cursor && content[cursor.side];
    const traced = snapshot &&
      value && { ...traceValue(snapshot, cursor.line, value), side: cursor.side };
    const origins = snapshot && (await aboutOrigins(snapshot, cursor.line));

    // The pane comes last, when all that takes room from it is in place.
    this.#controls.show(choice);
    this.#showStops(query, cursor);
    this.#showUses(traced && state.uses && traced, cursor);
    showOpen(state);
    fill(
      find("#status"),
      traced && aboutValue(traced, state.uses),
      origins || (!traced && hint(content.right)),
    );
    const valueMarks = marksOf(traced);
    const decorate = (place) => ({
      marks: [
        ...changedWords(diff, place),
        ...marksFor(query, content.textOf(place)),
        ...((place.side === traced?.side && valueMarks.get(place.line)) || []),
      ],
    });
    this.#pane.show(content, state, { cursor, decorate });
  }

  /** The line that was asked for, or else the op that is followed, the first match or a note's. */
  #cursorIn({ line, side, op, q }, followedLine) {
    const { content } = this.#loaded;
    const asked = { side: side === "left" ? side : "right", line: line - 1 };
    if (content.rowOf(asked) !== undefined) return asked;
    const ids = new Set(op?.split(",").map((id) => index.unpacked?.[id] ?? Number(id)));
    const first = followedLine ?? linesFrom(content.right, ids).first;
    return onRight(first) ?? (q ? this.#stops[0] : onRight(content.notes.keys().next().value));
  }

  #showStops(query, cursor) {
    // While someone types, the box is ahead of the state.
    if (query !== this.#searched) find("#search").value = query;
    this.#searched = null;
    const { content } = this.#loaded;
    const at = this.#stops.findIndex((stop) => content.rowOf(stop) === content.rowOf(cursor));
    // A row is one stop, however many matches it has.
    const counts = this.#stops.map((stop) => (query ? matchesIn(query, content, stop) : 1));
    const sumUpTo = (end) => counts.slice(0, end).reduce((sum, count) => sum + count, 0);
    const total = counted(sumUpTo(), query ? "match" : "change");
    const here = [...new Set([sumUpTo(at) + 1, sumUpTo(at + 1)])].map(number).join("–");
    find("#stops").hidden = !query && !this.#stops.length;
    find("#stops output").value = at < 0 ? total : `${here} of ${total}`;
  }

  /** The list stays as it is while the reader goes from use to use. */
  #showUses(traced, cursor) {
    const list = find("#uses");
    const { key, content } = this.#loaded;
    const listed = traced && [key, traced.side, traced.name, traced.uses[0]?.line].join();
    if (listed !== this.#listedValue)
      fill(list, traced && listOfUses(traced, content[traced.side]));
    this.#listedValue = listed;
    list.hidden = !traced;
    for (const use of findAll("a", list)) {
      const isCurrent = use.dataset.use === `${cursor.line}`;
      setAttribute(use, "aria-current", isCurrent && "true");
      if (isCurrent) use.scrollIntoView({ block: "nearest" });
    }
  }

  /** From where the reader is. A search is one entry of the history, however long it gets. */
  #search(query) {
    const { content, here } = this.#pane;
    const match = query && neighbour(placesOf(query, content), content, here - 0.25, 1);
    this.#searched = query;
    change({ q: query, ...(match && atPlace(match)) }, { replace: Boolean(route().q) });
  }

  #jump(direction) {
    const { content, here } = this.#pane;
    const place = neighbour(this.#stops, content, here, direction);
    if (place) change(atPlace(place), { replace: true });
  }

  #markNextValue() {
    const { cursor, content, scroll } = this.#pane;
    if (!content[cursor?.side]) return;
    const found = valuesIn(content.textOf(cursor), content[cursor.side].language);
    const names = [...new Set(found.map(({ name }) => name))];
    const value = names[names.indexOf(route().value) + 1];
    change({ ...atPlace(cursor), value, scroll }, { replace: true });
  }

  #download() {
    const href = URL.createObjectURL(new Blob([this.#pane.content.right.lines.join("\n"), "\n"]));
    element("a", { href, download: chosen(route()).step.file }).click();
    URL.revokeObjectURL(href);
  }
}

async function load({ step, base, mode }, needsDiff) {
  const [right, left, diff] = await Promise.all([
    loadSnapshot(step.snapshot),
    needsDiff && loadSnapshot(base.snapshot),
    needsDiff && loadJson(base.diff),
  ]);
  const notes = Map.groupBy(
    step.notes.filter(({ line }) => line != null),
    ({ line }) => line,
  );
  if (mode === "ir") {
    const standIns = needsDiff ? successors(diff, { left, right }) : null;
    return { content: new Content({ right, notes, standIns }), changes: [] };
  }
  const { rows, stops } = diffRows(diff, { left, right }, mode);
  const folding = { keep: differs, context: CONTEXT };
  const content = new Content({ left, right, rows, notes, layout: mode, ...folding });
  return { content, diff, changes: stops.map((at) => placeOf(rows[at])) };
}

/** By line. */
function marksOf(traced) {
  const definition = traced?.definition ? [{ ...traced.definition, kind: "definition" }] : [];
  const uses = (traced?.uses ?? []).map((use) => ({ ...use, kind: "use" }));
  return Map.groupBy([...definition, ...uses], ({ line }) => line);
}
