// One step of the lineage view, folded down to what the selection became.

import { CodePane, plainRows } from "report/code/code-pane.js";
import { index, loadSnapshot } from "report/page/data.js";
import { counted, fill, find, number } from "report/page/dom.js";
import { change, link, linkWith } from "report/page/route.js";

/** Constants are hoisted to the top, far from the ops that a reader is after. */
const isWork = (op) => op && !/const|literal|global|addressof|poison/.test(op);

export class StagePane {
  #step;
  #panel;
  #position;
  #pane;
  #wasClicked = false;

  constructor(panel, position, chooseStep) {
    this.#panel = panel;
    this.#position = `${position}`;
    this.#pane = new CodePane(find(".code", panel), {
      linkTo: (place) => linkWith(this.#target(place)),
      pick: (place, { replace }) => {
        this.#wasClicked = true;
        change(this.#target(place), { replace });
      },
    });
    find("select", panel).addEventListener("change", ({ target }) => chooseStep(target.value));
  }

  #target({ line }) {
    const op = this.#pane.content.right.originsAt(line).join() || "unknown";
    return { op, file: null, line: null, layer: null, pane: this.#position, at: line + 1 };
  }

  async show(stepId, selection, { pane, at }) {
    const step = index.steps[stepId];
    const right = await loadSnapshot(step.snapshot);
    const ids = new Set(selection.map(({ id }) => id));
    const isLinked = (line) => right.originsAt(line).some((id) => ids.has(id));
    const linked = [...right.lines.keys()].filter(isLinked);
    const first = linked.find((line) => isWork(right.opAt(line))) ?? linked[0];
    const isPicked = pane === this.#position;

    this.#pane.cursor = isPicked ? { side: "right", line: at - 1 } : null;
    this.#pane.decorate = (_, line) => ({ flags: isLinked(line) ? ["linked"] : [] });
    // The pane that was clicked stays as it is, under the pointer.
    if (this.#wasClicked && step === this.#step) this.#pane.redraw();
    else {
      const keep = ids.size ? (row) => isLinked(row.right) : null;
      this.#pane.show({ rows: plainRows(right.lines), right, keep });
      if (linked.length) this.#pane.reveal({ side: "right", line: first }, 0.15);
    }
    this.#pane.reveal(this.#pane.cursor);
    this.#wasClicked = false;
    this.#step = step;

    find("select", this.#panel).value = step.id;
    fill(find("h2", this.#panel), step.stage);
    const line = linked.length ? first + 1 : null;
    find("header a", this.#panel).href = link({ view: "ir", step: step.id, mode: "ir", line });
    const output = find("output", this.#panel);
    output.value = output.title = ids.size ? summary(linked.map(right.opAt)) : "";
  }
}

function summary(names) {
  const groups = [...Map.groupBy(names.filter(Boolean), (name) => name)];
  if (!groups.length) return "No op here is known to come from it";
  groups.sort(([x, a], [y, b]) => isWork(y) - isWork(x) || b.length - a.length);
  const listed = groups.map(([name, all]) => `${number(all.length)} ${name}`).join(", ");
  return groups.length > 1 ? `${counted(names.filter(Boolean).length, "op")}: ${listed}` : listed;
}
