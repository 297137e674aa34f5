// One step of the lineage view, folded down to what the followed origins became.
//
// A click follows a line's origins, and must not refold the pane under the pointer. So the state
// names that `pane`, the line it is `at`, and what was followed before, which it stays `within`.

import { CodePane } from "report/code/code-pane.js";
import { Content } from "report/code/content.js";
import { follow, followed, subjectOf } from "report/lineage/following.js";
import { index, linesFrom, loadSnapshot } from "report/page/data.js";
import { counted, fill, find, number } from "report/page/dom.js";
import { change, route } from "report/page/route.js";
import { link, parse } from "report/page/url.js";

const NOT_PICKED = { pane: null, at: null, within: null };

function stepsIn({ steps = "" }) {
  const asked = steps.split(",");
  return index.panes.map((usual, at) => index.steps[asked[at]]?.id ?? usual);
}

export class StagePane {
  #content;
  #contentKey;

  constructor(panel, position) {
    this.panel = panel;
    this.position = `${position}`;
    this.code = new CodePane(find(".code", panel), {
      suffix: position,
      stateFor: ({ line }) => ({
        ...follow({ op: this.#content.right.originsAt(line).join() || "unknown" }),
        pane: position,
        at: line + 1,
        within: this.#foldedTo(route()),
      }),
    });
    find("select", panel).addEventListener("change", ({ target }) =>
      change({
        steps: stepsIn(route()).with(position, target.value).join(),
        ...this.code.reset,
        ...(route().pane === this.position && NOT_PICKED),
      }),
    );
  }

  async show(origins, state) {
    const step = index.steps[stepsIn(state)[this.position]];
    const right = await loadSnapshot(step.snapshot);
    const idsIn = (subject) =>
      new Set(followed(origins, subject).map(({ id }) => index.unpacked[id] ?? id));
    const ids = idsIn(state);
    const { isLinked, lines, first } = linesFrom(right, ids);

    const key = [step.id, this.#foldedTo(state)].join();
    if (key !== this.#contentKey) {
      const keptIds = idsIn(parse(`#${this.#foldedTo(state)}`));
      const keep = ({ right: line }) => right.originsAt(line).some((id) => keptIds.has(id));
      this.#content = new Content({ right, keep: keptIds.size ? keep : null });
      this.#contentKey = key;
    }
    this.code.show(this.#content, state, {
      cursor: state.pane === this.position ? { side: "right", line: state.at - 1 } : null,
      home: { side: "right", line: first },
      decorate: ({ line }) => ({ flags: isLinked(line) ? ["linked"] : [] }),
    });

    find("select", this.panel).value = step.id;
    fill(find("h2", this.panel), step.stage);
    const line = (this.code.cursor?.line ?? first) + 1 || null;
    find("header a", this.panel).href = link({ view: "ir", step: step.id, mode: "ir", line });
    const output = find("output", this.panel);
    output.value = output.title = ids.size ? summary(right, lines) : "";
  }

  /** What this pane is folded down to, written as a link. */
  #foldedTo(state) {
    if (state.pane === this.position && state.within) return state.within;
    return link({ view: "lineage", ...subjectOf(state) }).slice(1);
  }
}

function summary({ opAt, isWork }, lines) {
  const ops = lines.filter(opAt);
  const groups = [...Map.groupBy(ops, opAt)];
  if (!groups.length) return "No op here is known to come from it";
  groups.sort(([, a], [, b]) => isWork(b[0]) - isWork(a[0]) || b.length - a.length);
  const listed = groups.map(([name, all]) => `${number(all.length)} ${name}`).join(", ");
  return groups.length > 1 ? `${counted(ops.length, "op")}: ${listed}` : listed;
}
