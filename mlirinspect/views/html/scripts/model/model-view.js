// The Model view: the imported graph as nested layers, coloured by what became of them.

import { Camera } from "report/model/camera.js";
import { colouring } from "report/model/colouring.js";
import { draw } from "report/model/drawing.js";
import { chosenPart, openParts, subject, writeOpen } from "report/model/model-state.js";
import { aboutPart } from "report/model/part-panel.js";
import { Model, shownParts, withLayers } from "report/model/parts.js";
import { index, loadJson, loadProvenance, loadSnapshot } from "report/page/data.js";
import { fill, find, findAll, setAttribute } from "report/page/dom.js";
import { change, route } from "report/page/route.js";

const ZOOM_STEP = 1.25;

export class ModelView {
  #canvas = find("#canvas");
  #menu = find("#colour");
  #camera = new Camera(this.#canvas);
  #model;
  #colourings = new Map();
  /** What is on the screen: `{ key, nodes, open, chosen, colours }`. */
  #shown = {};

  keys = {
    j: () => this.#move(1),
    k: () => this.#move(-1),
    ArrowDown: () => this.#move(1),
    ArrowUp: () => this.#move(-1),
    ArrowRight: () => this.#goIn(),
    ArrowLeft: () => this.#goOut(),
    n: () => this.#jump(1),
    p: () => this.#jump(-1),
    e: () => this.#toggleAll(),
    "+": () => this.#camera.zoomBy(ZOOM_STEP),
    "=": () => this.#camera.zoomBy(ZOOM_STEP),
    "-": () => this.#camera.zoomBy(1 / ZOOM_STEP),
    0: () => this.#camera.toggleWhole(),
  };

  constructor(section) {
    this.#menu.addEventListener("change", () =>
      this.#choose(this.#shown.chosen, { colour: this.#menu.value }),
    );
    this.#canvas.addEventListener("click", (event) => this.#onClick(event));
    this.#canvas.addEventListener("keydown", ({ key }) => {
      if (key === "Enter") this.#toggle(this.#shown.chosen);
    });
    for (const button of findAll("[data-action]", section)) {
      button.addEventListener("click", this.keys[button.dataset.action]);
    }
  }

  async show(state) {
    const [root, { origins }, source] = await Promise.all([
      this.#model?.root ?? loadJson(index.model.parts),
      loadProvenance(),
      loadSnapshot(index.steps[0].snapshot),
    ]);
    this.#model ??= new Model(root);
    const colours = await this.#colouringFor(state);
    const asked = subject(origins, state);
    const chosen = chosenPart(this.#model, state, asked, colours.marked);
    // A layer that is asked for stays folded, while ops are shown and marked one by one.
    const askedOps = state.layer && !state.line ? [] : asked;
    const open = openParts(this.#model, state, chosen, asked.length ? askedOps : colours.marked);

    const key = writeOpen(open);
    const nodes = key === this.#shown.key ? this.#shown.nodes : draw(root, open);
    if (nodes !== this.#shown.nodes) fill(find("#drawing"), nodes.get(root));
    this.#shown = { key, nodes, open, chosen, colours };
    this.#paint(new Set(this.#model.opsOf(askedOps).flatMap(withLayers)));
    fill(find("#part"), aboutPart(chosen, { origins, source, asked: new Set(asked), colours }));
    find("#part").scrollTop = 0;
    this.#camera.show(nodes.get(root), nodes.get(chosen), state);
  }

  #colouringFor({ colour, workaround }) {
    const names = [...this.#menu.options].map(({ value }) => value);
    const name = [colour, workaround && "workarounds"].find((it) => names.includes(it)) ?? names[0];
    this.#menu.value = name;
    if (!this.#colourings.has(name)) this.#colourings.set(name, colouring(name, this.#model));
    return this.#colourings.get(name);
  }

  #paint(linked) {
    const { nodes, open, chosen, colours } = this.#shown;
    const { figures, heat, text, tone, legend } = colours;
    const parts = shownParts(this.#model.root, open);
    const folded = parts.filter((part) => !open.has(part));
    const largest = folded.reduce((most, part) => Math.max(most, figures.get(part) ?? 0), 0);
    for (const part of parts) {
      const [node, figure] = [nodes.get(part), figures.get(part)];
      node.dataset.heat = figure && !open.has(part) ? heat(figure, largest) : 0;
      fill(find(".figure", node), figure && text(figure));
      node.classList.toggle("linked", linked.has(part) && !open.has(part));
      setAttribute(node, "aria-selected", `${part === chosen}`);
    }
    this.#canvas.dataset.tone = tone;
    setAttribute(this.#canvas, "aria-activedescendant", nodes.get(chosen).id || null);
    fill(find("#model-legend"), legend);
  }

  /** Nothing else folds, unfolds or moves, unless the changes say so. */
  #choose(part, changes, replace = true) {
    const { key, nodes } = this.#shown;
    const open = route().open === "all" ? "all" : key;
    const at = nodes.has(part) ? this.#camera.placeOf(nodes.get(part)) : null;
    change({ part: part.id, open, at, ...changes }, { replace });
  }

  #goTo(part) {
    const node = this.#shown.nodes.get(part);
    if (part) this.#choose(part, { at: node ? this.#camera.placeInView(node) : null });
  }

  #onClick({ target }) {
    const part = this.#model.parts[target.closest("[data-part]")?.dataset.part];
    if (!part) return;
    const isOnBackground = this.#shown.open.has(part) && !target.closest(".title");
    if (part.parts && !isOnBackground) this.#toggle(part);
    else this.#choose(part, {}, false);
  }

  #toggle(part) {
    if (!part.parts || !part.parent) return;
    this.#choose(part, { open: writeOpen(this.#shown.open.symmetricDifference(new Set([part]))) });
  }

  #toggleAll() {
    const { chosen } = this.#shown;
    if (route().open !== "all") return this.#choose(chosen, { open: "all" });
    this.#choose(withLayers(chosen).at(-2) ?? chosen, { open: "0", at: null });
  }

  #move(direction) {
    const parts = shownParts(this.#model.root, this.#shown.open);
    this.#goTo(parts[parts.indexOf(this.#shown.chosen) + direction]);
  }

  #goIn() {
    const { chosen, open } = this.#shown;
    if (open.has(chosen)) this.#move(1);
    else this.#toggle(chosen);
  }

  #goOut() {
    const { chosen, open } = this.#shown;
    if (open.has(chosen)) this.#toggle(chosen);
    else if (chosen.parent.parent) this.#goTo(chosen.parent);
  }

  /** Findings are visited in the order of the program, and figures from the largest down. */
  #jump(direction) {
    const { chosen, colours } = this.#shown;
    const { figures, isRanked } = colours;
    const ops = this.#model.parts.filter((part) => part.copies && figures.has(part));
    if (isRanked) ops.sort((a, b) => figures.get(b) - figures.get(a));
    const at = ops.indexOf(chosen);
    const after = isRanked ? 0 : ops.filter(({ id }) => id < chosen.id).length;
    const next = at >= 0 ? at + direction : after + Math.min(direction, 0);
    this.#goTo(ops.at(next % ops.length));
  }
}
