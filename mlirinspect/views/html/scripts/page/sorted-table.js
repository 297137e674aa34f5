// Sorts a table by the column that the state's `sort` names, the largest first.
//
// A heading has a button with `data-sort="time"`, and each row then has `data-time`. Sorted rows
// leave their groups for a body of their own.

import { element, findAll, setAttribute } from "report/page/dom.js";
import { change, route } from "report/page/route.js";

export class SortedTable {
  #buttons;
  #groups;
  #sorted = element("tbody");
  #key;

  constructor(table) {
    this.#buttons = findAll("[data-sort]", table);
    this.#groups = [...table.tBodies].map((body) => [body, [...body.rows]]);
    table.append(this.#sorted);
    for (const button of this.#buttons) {
      const { sort } = button.dataset;
      button.addEventListener("click", () => change({ sort: route().sort === sort ? null : sort }));
    }
  }

  show({ sort }) {
    const key = this.#buttons.find(({ dataset }) => dataset.sort === sort) && sort;
    if (key === this.#key) return;
    this.#key = key;
    for (const { parentElement, dataset } of this.#buttons) {
      setAttribute(parentElement, "aria-sort", dataset.sort === key && "descending");
    }
    for (const [body, rows] of this.#groups) {
      body.replaceChildren(...rows);
      body.hidden = Boolean(key);
    }
    const rows = this.#groups.flatMap(([, all]) => all.filter(({ dataset }) => key in dataset));
    this.#sorted.append(...rows.sort((a, b) => b.dataset[key] - a.dataset[key]));
  }
}
