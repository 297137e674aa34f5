// The views that are rendered beforehand and read without JavaScript. This only adds comforts.
//
// Their state is `blocker` and `workaround`, the numbers of those that are open; `toggled`, the
// positions of the other disclosures that are not as the page was written; `focus`, the position of
// the control that has it; `sort`; `scroll`; and each checkbox by name.

import { fill, find, findAll } from "report/page/dom.js";
import { highlighted } from "report/page/highlight.js";
import { keptScroll } from "report/page/kept-scroll.js";
import { change, keep } from "report/page/route.js";
import { SortedTable } from "report/page/sorted-table.js";

const KINDS = ["blocker", "workaround"];

export class DocumentView {
  #section;
  #findings;
  #disclosures;
  #controls;
  #tables;
  #openAtFirst;
  #restoreScroll;
  #shown;

  constructor(section) {
    this.#section = section;
    this.#findings = KINDS.map((kind) => [kind, findAll(`details[data-${kind}]`, section)]);
    this.#disclosures = findAll("details:not([data-blocker], [data-workaround])", section);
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
    for (const [kind, all] of this.#findings) {
      const numbers = state[kind]?.split(",");
      for (const each of all) {
        each.open = numbers?.includes(each.dataset[kind]) ?? this.#openAtFirst.has(each);
      }
    }
    const toggled = state.toggled?.split(",");
    this.#disclosures.forEach((each, at) => {
      each.open = this.#openAtFirst.has(each) !== Boolean(toggled?.includes(`${at}`));
    });
    this.#shown = JSON.stringify(this.#whatIsOpen());
    for (const table of this.#tables) table.show(state);
    const asked = this.#findings
      .flatMap(([kind, all]) => (state[kind] ? all : []))
      .find(({ open }) => open);
    if (this.#controls[state.focus]) this.#controls[state.focus].focus({ preventScroll: true });
    else asked?.firstElementChild.focus({ preventScroll: true, focusVisible: false });
    this.#restoreScroll(state, asked);
  }

  #whatIsOpen() {
    const isToggled = (each) => each.open !== this.#openAtFirst.has(each);
    const findings = this.#findings.map(([kind, all]) => {
      const numbers = all.filter(({ open }) => open).map(({ dataset }) => dataset[kind]);
      return [kind, all.some(isToggled) ? numbers.join() || "none" : null];
    });
    return {
      ...Object.fromEntries(findings),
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
