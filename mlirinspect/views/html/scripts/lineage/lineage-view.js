// Linked panes: a layer, a line of Python or an op, and what it is at each stage.

import { describe, followed } from "report/lineage/following.js";
import { LayerTree } from "report/lineage/layer-tree.js";
import { SourcePane } from "report/lineage/source-pane.js";
import { StagePane } from "report/lineage/stage-pane.js";
import { loadProvenance } from "report/page/data.js";
import { fill, find, findAll } from "report/page/dom.js";
import { route } from "report/page/route.js";

export class LineageView {
  #layers;
  #source;
  #stages = findAll(".stage-pane").map((panel, position) => new StagePane(panel, position));

  /** Those of the pane that has the focus, or else of the one that was last clicked. */
  get keys() {
    const panes = [this.#source, ...this.#stages].filter((each) => each?.code.content);
    const focused = panes.find(({ panel }) => panel.contains(document.activeElement));
    const picked = panes.find(({ position }) => position && position === route().pane);
    return (focused ?? picked ?? panes[0])?.code.keys;
  }

  async show(state) {
    const provenance = await loadProvenance();
    this.#layers ??= new LayerTree(find("#layers"), provenance.origins);
    this.#source ??= new SourcePane(find(".source-pane"), provenance);
    const origins = followed(provenance.origins, state);
    fill(find("#following"), describe(origins, state));
    this.#layers.show(origins, state);
    this.#source.show(origins, state);
    await Promise.all(this.#stages.map((pane) => pane.show(provenance.origins, state)));
  }
}
