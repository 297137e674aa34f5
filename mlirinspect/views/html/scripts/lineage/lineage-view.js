// Linked panes: a layer, a line of Python or an op, and what it is at each stage.

import { describe, selected } from "report/lineage/following.js";
import { LayerTree } from "report/lineage/layer-tree.js";
import { SourcePane } from "report/lineage/source-pane.js";
import { StagePane } from "report/lineage/stage-pane.js";
import { index, loadProvenance } from "report/page/data.js";
import { fill, find, findAll } from "report/page/dom.js";
import { change, route } from "report/page/route.js";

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
