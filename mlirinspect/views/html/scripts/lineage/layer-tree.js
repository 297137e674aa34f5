// The model's layers as a tree, each with the number of ops in it.
//
// The top levels are open, and so is the way to the layer that is followed. In the state, `opened`
// and `closed` are the positions of the branches that the reader wants otherwise, and `tree` is the
// scroll.

import { follow, isWithin } from "report/lineage/following.js";
import { element, number, setAttribute } from "report/page/dom.js";
import { keptScroll } from "report/page/kept-scroll.js";
import { pointTo } from "report/page/links.js";
import { change, route } from "report/page/route.js";

const LEVELS_OPEN = 2;

function treeOf(origins) {
  const root = { children: new Map() };
  for (const { layer } of origins) {
    let node = root;
    for (const name of layer ? layer.split(".") : []) {
      if (!node.children.has(name)) {
        const path = node.path ? `${node.path}.${name}` : name;
        node.children.set(name, { name, path, ops: 0, children: new Map() });
      }
      node = node.children.get(name);
      node.ops++;
    }
  }
  return root;
}

export class LayerTree {
  #rows = [];
  #container;
  #restoreScroll;

  constructor(container, origins) {
    const { children } = treeOf(origins);
    this.#container = container;
    this.#restoreScroll = keptScroll(container, "tree", "nearest");
    container.append(...[...children.values()].map((node) => this.#draw(node, 0)));
    container.closest(".panel").hidden = !children.size;
  }

  /** Marks the layers that hold the origins. */
  show(origins, state) {
    const layers = [...new Set(origins.map(({ layer }) => layer))];
    const target = state.layer ?? layers[0];
    const [opened, closed] = [state.opened, state.closed].map((it) => new Set(it?.split(",")));
    this.#rows.forEach((row, at) => {
      const { path, depth, anchor, toggle, list } = row;
      const isUsuallyOpen = depth < LEVELS_OPEN || (path !== target && isWithin(target, path));
      list.hidden = !opened.has(`${at}`) && (closed.has(`${at}`) || !isUsuallyOpen);
      toggle.setAttribute("aria-expanded", !list.hidden);
      const holdsSome = layers.some((layer) => isWithin(layer, path));
      anchor.classList.toggle("holds", holdsSome);
      setAttribute(anchor, "aria-current", path === target && "true");
    });
    const asItIs = this.#branches();
    for (const { path, anchor } of this.#rows) {
      pointTo(anchor, () => ({
        ...follow({ file: route().file, layer: path }),
        ...asItIs,
        tree: this.#scroll,
      }));
    }
    this.#restoreScroll(state, this.#rows.find(({ path }) => path === target)?.anchor);
  }

  #draw({ name, path, ops, children }, depth) {
    const anchor = element("a", { title: path }, element("span", {}, name));
    anchor.append(element("small", {}, number(ops)));
    const list = element(
      "ul",
      {},
      [...children.values()].map((child) => this.#draw(child, depth + 1)),
    );
    const toggle = element("button.twisty", { type: "button", "aria-label": `Layers in ${path}` });
    const row = { path, depth, anchor, toggle, list };
    toggle.addEventListener("click", () => {
      list.hidden = !list.hidden;
      change({ ...this.#branches(row), tree: this.#scroll }, { replace: true });
    });
    this.#rows.push(row);
    return element("li", {}, children.size > 0 && toggle, anchor, children.size > 0 && list);
  }

  get #scroll() {
    return Math.round(this.#container.scrollTop);
  }

  /** The state in which the branches stay as they are now, just after one was `toggled`. */
  #branches(toggled) {
    const closed = new Set(route().closed?.split(",").map(Number));
    const positions = (holds) => this.#rows.flatMap((row, at) => (holds(row, at) ? at : [])).join();
    return {
      opened: positions(({ list, depth }) => !list.hidden && depth >= LEVELS_OPEN),
      closed: positions((row, at) => row.list.hidden && (row === toggled || closed.has(at))),
    };
  }
}
