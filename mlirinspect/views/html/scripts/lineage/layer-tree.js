// The model's layers as a tree, each with the number of ops in it.

import { isWithin } from "report/lineage/following.js";
import { element, number, setAttribute } from "report/page/dom.js";
import { linkWith } from "report/page/route.js";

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

  constructor(container, origins) {
    const { children } = treeOf(origins);
    container.append(...[...children.values()].map((node) => this.#draw(node, 0)));
    container.closest(".panel").hidden = !children.size;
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
    const setOpen = (isOpen) => {
      list.hidden = !isOpen;
      toggle.setAttribute("aria-expanded", isOpen);
    };
    toggle.addEventListener("click", () => setOpen(list.hidden));
    setOpen(depth < 2);
    this.#rows.push({ path, anchor, setOpen });
    return element("li", {}, children.size > 0 && toggle, anchor, children.size > 0 && list);
  }

  /** Marks the layers that hold the selection, and opens the way to the first. */
  mark(selection, chosen) {
    const layers = [...new Set(selection.map(({ layer }) => layer))];
    const target = chosen ?? layers[0];
    for (const { path, anchor, setOpen } of this.#rows) {
      anchor.href = linkWith({ layer: path, op: null, line: null, pane: null, at: null });
      const holdsSome = layers.some((layer) => isWithin(layer, path));
      anchor.classList.toggle("holds", holdsSome);
      setAttribute(anchor, "aria-current", path === target && "true");
      if (path !== target && isWithin(target, path)) setOpen(true);
    }
    this.#rows.find(({ path }) => path === target)?.anchor.scrollIntoView({ block: "nearest" });
  }
}
