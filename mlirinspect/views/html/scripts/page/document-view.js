// The views that are rendered beforehand and read without JavaScript. This only adds comforts.
//
// Their state is `blocker`, the numbers of the blockers that are open; `toggled`, the positions of
// the other disclosures that are not as the page was written; `focus`, the position of the control
// that has it; `sort`; `scroll`; and each checkbox by name.

import { fill, find, findAll } from "report/page/dom.js";
import { highlighted } from "report/page/highlight.js";
import { keptScroll } from "report/page/kept-scroll.js";
import { change, keep } from "report/page/route.js";
import { SortedTable } from "report/page/sorted-table.js";

export class DocumentView {
  #section;
  #blockers;
  #disclosures;
  #controls;
  #tables;
  #openAtFirst;
  #restoreScroll;
  #shown;

  constructor(section) {
    this.#section = section;
    this.#blockers = findAll("details[data-blocker]", section);
    this.#disclosures = findAll("details:not([data-blocker])", section);
    this.#controls = findAll("a[href], button, input, summary, [tabindex]", section);
    this.#tables = findAll("table:has([data-sort])", section).map((it) => new SortedTable(it));
    this.#openAtFirst = new Set(findAll("details[open]", section));
    this.#restoreScroll = keptScroll(section, "scroll");

    for (const code of findAll("[data-language]", section)) {
      const lines = code.textContent.split(/(?<=\n)/);
      fill(code, ...lines.map((line) => highlighted(line, code.dataset.language)));
    }
    for (const button of findAll("button.copy", section)) {
      button.addEventListener("click", () => copy(button));
    }
    section.addEventListener("toggle", () => this.#onToggle(), { capture: true });
    section.addEventListener("change", ({ target }) =>
      change({ view: section.id, [target.name]: target.checked ? 1 : null }),
    );
    section.addEventListener("focusin", ({ target }) => {
      const focus = this.#controls.indexOf(target);
      keep({ focus: focus < 0 ? null : focus });
    });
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
    for (const table of this.#tables) table.show(state);
    const asked = numbers && this.#blockers.find(({ open }) => open);
    (this.#controls[state.focus] ?? asked?.firstElementChild)?.focus({ preventScroll: true });
    this.#restoreScroll(state, asked);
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
