// The views that are rendered beforehand and read without JavaScript. This only adds comforts.
//
// Their state is `blocker`, the numbers of the blockers that are open; `toggled`, the positions of
// the other disclosures that are not as the page was written; `scroll`; and each checkbox by name.

import { fill, find, findAll } from "report/page/dom.js";
import { highlighted } from "report/page/highlight.js";
import { keptScroll } from "report/page/kept-scroll.js";
import { change, keep } from "report/page/route.js";

export class DocumentView {
  #section;
  #blockers;
  #disclosures;
  #openAtFirst;
  #restoreScroll;
  #shown;

  constructor(section) {
    this.#section = section;
    this.#blockers = findAll("details[data-blocker]", section);
    this.#disclosures = findAll("details:not([data-blocker])", section);
    this.#openAtFirst = new Set(findAll("details[open]", section));
    this.#restoreScroll = keptScroll(section, "scroll");

    for (const code of findAll("[data-language]", section)) {
      const lines = code.textContent.split(/(?<=\n)/);
      fill(code, ...lines.map((line) => highlighted(line, code.dataset.language)));
    }
    for (const button of findAll("button.copy", section)) {
      button.addEventListener("click", () => copy(button));
    }
    for (const name of findAll("[data-run-folder]", section)) fill(name, runFolder() ?? "RUN");
    section.addEventListener("toggle", () => this.#onToggle(), { capture: true });
    section.addEventListener("change", ({ target }) =>
      change({ view: section.id, [target.name]: target.checked ? 1 : null }),
    );
  }

  show(state) {
    for (const box of findAll("[type=checkbox]", this.#section)) box.checked = box.name in state;
    const [numbers, toggled] = [state.blocker?.split(","), state.toggled?.split(",")];
    for (const each of this.#blockers) {
      each.open = numbers?.includes(each.dataset.blocker) ?? this.#openAtFirst.has(each);
    }
    this.#disclosures.forEach((each, at) => {
      each.open = this.#openAtFirst.has(each) !== Boolean(toggled?.includes(`${at}`));
    });
    this.#shown = JSON.stringify(this.#whatIsOpen());
    this.#restoreScroll(state, numbers && this.#blockers.find(({ open }) => open));
  }

  #whatIsOpen() {
    const isToggled = (each) => each.open !== this.#openAtFirst.has(each);
    const numbers = this.#blockers.filter(({ open }) => open).map(({ dataset }) => dataset.blocker);
    return {
      blocker: this.#blockers.some(isToggled) ? numbers.join() || "none" : null,
      toggled: this.#disclosures.flatMap((each, at) => (isToggled(each) ? at : [])).join(),
    };
  }

  /** `show` causes these events too. */
  #onToggle() {
    const open = this.#whatIsOpen();
    if (JSON.stringify(open) === this.#shown) return;
    this.#shown = JSON.stringify(open);
    keep({ ...open, scroll: Math.round(this.#section.scrollTop) });
  }
}

/** As a word for the shell. A report that was renamed or is served from elsewhere has none. */
function runFolder() {
  const found = location.protocol === "file:" && location.pathname.match(/^(.+)\/report\.html$/);
  if (!found) return null;
  const path = decodeURIComponent(found[1]).replace(/^\/(?=[A-Za-z]:)/, "");
  return /^[\w@%+=:,./-]+$/.test(path) ? path : `'${path.replaceAll("'", `'"'"'`)}'`;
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
