// The model's Python, with the number of ops beside each line that made any.

import { CodePane } from "report/code/code-pane.js";
import { Content } from "report/code/content.js";
import { fileNamed, follow, isWithin, subjectOf } from "report/lineage/following.js";
import { element, fill, find, number } from "report/page/dom.js";
import { go, route } from "report/page/route.js";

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
  #content;
  #files;
  #texts;
  #origins;
  #select = find("#source-file");

  constructor(panel, { origins, files }) {
    this.panel = panel;
    this.code = new CodePane(find(".code", panel), {
      stateFor: ({ line }) => follow({ file: this.#file, line: line + 1, layer: route().layer }),
    });
    [this.#texts, this.#origins] = [files, origins];
    this.#files = originsByLine(origins);
    // The model's own file has the most lines that make ops.
    const names = [...this.#files].sort(([, a], [, b]) => b.size - a.size).map(([name]) => name);
    fill(
      this.#select,
      names.map((value) => element("option", { value }, value)),
    );
    this.#select.addEventListener("change", () =>
      go(follow({ ...subjectOf(route()), file: this.#select.value, line: null })),
    );
    panel.hidden = !names.length;
  }

  show(origins, state) {
    if (!this.#files.size) return;
    const { line, layer } = state;
    const usual = origins[0]?.frames[0]?.[0] ?? this.#select.options[0].value;
    this.#open((state.file && fileNamed(this.#origins, state)) || usual);
    const lines = this.#files.get(this.#file);
    const ids = new Set(origins.map(({ id }) => id));
    const inFile = origins.flatMap(({ frames }) => frames.find(([it]) => it === this.#file)?.[1]);
    this.code.show(this.#content, state, {
      cursor: line ? { side: "right", line: line - 1 } : null,
      home: { side: "right", line: (inFile.find(Boolean) ?? lines.keys().next().value) - 1 },
      decorate: ({ line: at }) => {
        const here = lines.get(at + 1)?.origins ?? [];
        const count = here.filter((origin) => !layer || isWithin(origin.layer, layer)).length;
        const isLinked = line ? `${at + 1}` === line : here.some(({ id }) => ids.has(id));
        return { badge: count ? number(count) : "", flags: isLinked ? ["linked"] : [] };
      },
    });
  }

  #open(file) {
    this.#select.value = file;
    if (file === this.#file) return;
    this.#file = file;
    const known = this.#files.get(file);
    const text = this.#texts.get(file);
    // Without its file, only the lines that made ops are known.
    const length = [...known.keys()].reduce((a, b) => Math.max(a, b), 0);
    const lines =
      text?.split("\n") ?? Array.from({ length }, (_, at) => known.get(at + 1)?.source ?? "");
    this.#content = new Content({
      right: { lines, language: file.endsWith(".py") ? "python" : "mlir" },
      keep: text ? null : (row) => known.has(row.right + 1),
    });
  }
}
