// Linked panes: a layer, a line of Python or an op, and what it is at each stage.

import { index, loadProvenance } from "report/data.js";
import { fill, find, findAll } from "report/dom.js";
import { LayerTree } from "report/layer-tree.js";
import { change, route } from "report/route.js";
import { describe, selected } from "report/selection.js";
import { SourcePane } from "report/source-pane.js";
import { StagePane } from "report/stage-pane.js";

function stepsIn({ steps = "" }) {
  const asked = steps.split(",");
  return index.panes.map((usual, at) => index.steps[asked[at]]?.id ?? usual);
}

export class LineageView {
  #layers;
  #source;
  #stages = findAll(".stage-pane").map(
    (panel, position) =>
      new StagePane(panel, position, (step) =>
        change({ steps: stepsIn(route()).with(position, step).join(), pane: null, at: null }),
      ),
  );

  async show(wanted) {
    const provenance = await loadProvenance();
    this.#layers ??= new LayerTree(find("#layers"), provenance.origins);
    this.#source ??= new SourcePane(provenance);
    const selection = selected(provenance.origins, wanted);
    fill(find("#following"), describe(selection, wanted));
    this.#layers.mark(selection, wanted.layer);
    this.#source.show(selection, wanted);
    const steps = stepsIn(wanted);
    await Promise.all(this.#stages.map((pane, at) => pane.show(steps[at], selection, wanted)));
  }
}
