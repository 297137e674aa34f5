// The views that are rendered beforehand and read without JavaScript. This only adds comforts.

import { fill, find, findAll } from "report/page/dom.js";
import { highlighted } from "report/page/highlight.js";
import { change } from "report/page/route.js";

export class DocumentView {
  #blockers;
  #showAll;
  #wasClicked = false;

  constructor(section) {
    for (const code of findAll("[data-language]", section)) {
      const lines = code.textContent.split(/(?<=\n)/);
      fill(code, ...lines.map((line) => highlighted(line, code.dataset.language)));
    }
    for (const button of findAll("button.copy", section)) {
      button.addEventListener("click", () => copy(button));
    }

    // The URL names the blocker that was opened last.
    this.#blockers = findAll("details.blocker", section);
    for (const blocker of this.#blockers) {
      find("summary", blocker).addEventListener("click", () => {
        this.#wasClicked = true;
        const number = blocker.open ? null : blocker.dataset.number;
        change({ view: section.id, blocker: number }, { replace: true });
      });
    }

    this.#showAll = find("#show-all", section);
    this.#showAll?.addEventListener("change", ({ target }) =>
      change({ view: section.id, all: target.checked ? 1 : null }),
    );
  }

  show({ blocker, all }) {
    if (this.#showAll) this.#showAll.checked = Boolean(all);
    const wanted = this.#blockers.find(({ dataset }) => dataset.number === blocker);
    if (wanted && !this.#wasClicked) {
      wanted.open = true;
      wanted.scrollIntoView();
    }
    this.#wasClicked = false;
  }
}

async function copy(button) {
  const code = find("pre", button.closest(".copyable"));
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // Pages served over plain HTTP have no clipboard.
    code.closest("details")?.setAttribute("open", "");
    getSelection().selectAllChildren(code);
    button.textContent = "Selected";
  }
  setTimeout(() => fill(button, "Copy"), 1500);
}
