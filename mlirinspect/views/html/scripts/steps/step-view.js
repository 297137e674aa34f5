// The IR view: one step as text, or as a diff against an earlier one.

import { CodePane, placeOf, plainRows } from "report/code/code-pane.js";
import { index, loadJson, loadSnapshot } from "report/page/data.js";
import { counted, element, fill, find, number } from "report/page/dom.js";
import { change, linkWith, route } from "report/page/route.js";
import { changedWords, differs, diffRows, hunkStarts } from "report/steps/diff-rows.js";
import { marksFor, neighbour, placesOf } from "report/steps/search.js";
import { aboutOrigins, aboutValue } from "report/steps/status-bar.js";
import { chosen, listenToControls, showControls } from "report/steps/step-controls.js";
import { diagnostics, rewriteRows, tally } from "report/steps/step-summary.js";
import { traceValue, valuesIn } from "report/steps/values.js";

const CONTEXT = 3;
const toUrl = ({ side, line }) => ({ line: line + 1, side: side === "left" ? side : null });

export class StepView {
  #shown;
  #diff;
  #stops = [];
  #pane = new CodePane(find("#code"), {
    wrap: true,
    linkTo: (place) => linkWith({ ...toUrl(place), value: null }),
    pick: (place, { value, replace }) => change({ ...toUrl(place), value }, { replace }),
  });

  keys = {
    n: () => this.#jump(1),
    p: () => this.#jump(-1),
    e: () => this.#pane.fold(),
    v: () => this.#markNextValue(),
  };

  constructor() {
    listenToControls();
    const search = find("#search");
    search.addEventListener("input", () =>
      change({ q: search.value, line: null, side: null, value: null }, { replace: true }),
    );
    search.addEventListener("keydown", ({ key, shiftKey }) => {
      if (key === "Enter") this.#jump(shiftKey ? -1 : 1);
    });
    find("#next-stop").addEventListener("click", this.keys.n);
    find("#previous-stop").addEventListener("click", this.keys.p);
    find("#unfold").addEventListener("click", this.keys.e);
    find("#download").addEventListener("click", () => this.#download());
  }

  async show(wanted) {
    const { step, base, mode } = chosen(wanted);
    const key = [step.id, base?.id, mode].join();
    showControls({ step, base, mode });
    const isNew = key !== this.#shown;
    if (isNew) await this.#load(step, base, mode);
    this.#shown = key;
    await this.#point(wanted, isNew);
  }

  async #load(step, base, mode) {
    const [right, left, diff] = await Promise.all([
      loadSnapshot(step.snapshot),
      mode !== "ir" && loadSnapshot(base.snapshot),
      mode !== "ir" && loadJson(base.diff),
    ]);
    this.#diff = diff || null;
    fill(find("#diagnostics"), diagnostics(step));
    find("#rewrites").hidden = !diff;
    const notes = Map.groupBy(
      step.notes.filter(({ line }) => line != null),
      ({ line }) => line,
    );
    if (!diff) return this.#pane.show({ rows: plainRows(right.lines), right, notes });
    fill(find("#rewrite-count"), counted(diff.rewrites.length + diff.more_rewrites, "rewrite"));
    fill(find("#tally"), tally(diff));
    fill(find("#rewrites tbody"), rewriteRows(diff));
    const rows = diffRows(diff, { left, right }, mode);
    this.#pane.show({ rows, left, right, notes, layout: mode, keep: differs, context: CONTEXT });
  }

  /** Applies the parts of the URL that lie within a step: the line, the value and the search. */
  async #point({ line, side: wantedSide, value, q: query = "" }, isNew) {
    const pane = this.#pane;
    const { content } = pane;
    const side = wantedSide === "left" && content.left ? "left" : "right";
    const asked = line - 1 in content[side].lines ? { side, line: line - 1 } : null;
    const traced = asked && value ? traceValue(content[side], asked.line, value) : null;
    const [firstNote] = content.notes.keys();
    this.#stops = query ? placesOf(query, content) : hunkStarts(content.rows).map(placeOf);
    pane.cursor =
      asked ??
      (query ? this.#stops[0] : firstNote == null ? null : { side: "right", line: firstNote });

    const valueMarks = Map.groupBy(
      [
        ...(traced?.definition ? [{ ...traced.definition, kind: "definition" }] : []),
        ...(traced?.uses ?? []).map((use) => ({ ...use, kind: "use" })),
      ],
      (mark) => mark.line,
    );
    pane.decorate = (at, row) => ({
      marks: [
        ...changedWords(this.#diff, at, row),
        ...marksFor(query, pane.content[at].lines[row]),
        ...((at === side && valueMarks.get(row)) || []),
      ],
    });
    pane.redraw();
    pane.reveal(pane.cursor, isNew ? 0.3 : undefined);
    this.#showStops(query);
    const { cursor } = pane;
    fill(
      find("#status"),
      traced && aboutValue(traced),
      cursor
        ? await aboutOrigins(content[cursor.side].originsAt(cursor.line))
        : element(
            "p.muted",
            {},
            "Click a value for its definition and uses",
            index.provenance ? ", or a line for its origin." : ".",
          ),
    );
  }

  #showStops(query) {
    const { cursor } = this.#pane;
    const search = find("#search");
    // While someone types, the box is ahead of the URL.
    if (route().q === (query || undefined)) search.value = query;
    const at = this.#stops.findIndex((it) => it.side === cursor?.side && it.line === cursor.line);
    const total = counted(this.#stops.length, query ? "match" : "change");
    find("#stops").hidden = !query && !this.#stops.length;
    find("#stops output").value = at < 0 ? total : `${number(at + 1)} of ${total}`;
  }

  #jump(direction) {
    const place = neighbour(this.#stops, this.#pane, direction);
    if (place) change({ ...toUrl(place), value: null }, { replace: true });
  }

  #markNextValue() {
    const { cursor, content } = this.#pane;
    if (!cursor) return;
    const { lines, language } = content[cursor.side];
    const names = [...new Set(valuesIn(lines[cursor.line], language).map(({ text }) => text))];
    const value = names[names.indexOf(route().value) + 1];
    change({ ...toUrl(cursor), value }, { replace: true });
  }

  #download() {
    const href = URL.createObjectURL(new Blob([this.#pane.content.right.lines.join("\n")]));
    element("a", { href, download: chosen(route()).step.file }).click();
    URL.revokeObjectURL(href);
  }
}
