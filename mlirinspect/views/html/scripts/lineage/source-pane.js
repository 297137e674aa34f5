// The model's Python, with the number of ops beside each line that made any.

import { CodePane, plainRows } from "report/code/code-pane.js";
import { isWithin } from "report/lineage/following.js";
import { element, fill, find, number } from "report/page/dom.js";
import { change, linkWith } from "report/page/route.js";

/** By file, then by line: the origins that were made there or in what it calls. */
function originsByLine(origins) {
  const files = new Map();
  for (const origin of origins) {
    for (const [file, line, source] of new Set(origin.frames)) {
      if (!files.has(file)) files.set(file, new Map());
      const lines = files.get(file);
      if (!lines.has(line)) lines.set(line, { source, origins: [] });
      lines.get(line).origins.push(origin);
    }
  }
  return files;
}

export class SourcePane {
  #file;
  #files;
  #texts;
  #select = find("#source-file");
  #target = ({ line }) => ({ file: this.#file, line: line + 1, op: null, pane: null, at: null });
  #pane = new CodePane(find("#source-code"), {
    linkTo: (place) => linkWith(this.#target(place)),
    pick: (place, { replace }) => change(this.#target(place), { replace }),
  });

  constructor({ origins, files }) {
    this.#texts = files;
    this.#files = originsByLine(origins);
    // The model's own file has the most lines that make ops.
    const names = [...this.#files].sort(([, a], [, b]) => b.size - a.size).map(([name]) => name);
    fill(
      this.#select,
      names.map((value) => element("option", { value }, value)),
    );
    this.#select.addEventListener("change", () => change({ file: this.#select.value, line: null }));
    this.#select.closest(".panel").hidden = !names.length;
  }

  show(selection, { file, line, layer }) {
    if (!this.#files.size) return;
    const usual = selection[0]?.frames[0]?.[0] ?? this.#select.options[0].value;
    const isNew = this.#open(this.#files.has(file) ? file : usual);
    const lines = this.#files.get(this.#file);
    const ids = new Set(selection.map(({ id }) => id));
    this.#pane.cursor = line ? { side: "right", line: line - 1 } : null;
    this.#pane.decorate = (_, at) => {
      const here = lines.get(at + 1)?.origins ?? [];
      const count = here.filter((origin) => !layer || isWithin(origin.layer, layer)).length;
      const isLinked = line ? `${at + 1}` === line : here.some(({ id }) => ids.has(id));
      return { badge: count ? number(count) : "", flags: isLinked ? ["linked"] : [] };
    };
    this.#pane.redraw();
    const inFile = selection.flatMap(({ frames }) => frames.find(([it]) => it === this.#file)?.[1]);
    const first = Number(line ?? inFile.find(Boolean) ?? lines.keys().next().value);
    this.#pane.reveal({ side: "right", line: first - 1 }, isNew || !line ? 0.35 : undefined);
  }

  #open(file) {
    if (file === this.#file) return false;
    this.#file = this.#select.value = file;
    const known = this.#files.get(file);
    const text = this.#texts.get(file);
    // Without its file, only the lines that made ops are known.
    const length = [...known.keys()].reduce((a, b) => Math.max(a, b), 0);
    const lines =
      text?.split("\n") ?? Array.from({ length }, (_, at) => known.get(at + 1)?.source ?? "");
    this.#pane.show({
      rows: plainRows(lines),
      right: { lines, language: file.endsWith(".py") ? "python" : "mlir" },
      keep: text ? null : (row) => known.has(row.right + 1),
    });
    return true;
  }
}
