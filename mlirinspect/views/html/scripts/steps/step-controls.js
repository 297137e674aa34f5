// Chooses the step, what it is compared with and how, and shows that choice in the IR view.

import { writePlace } from "report/code/content.js";
import { index } from "report/page/data.js";
import { element, fill, find, findAll, setAttribute } from "report/page/dom.js";
import { pointTo } from "report/page/links.js";
import { change, go, route } from "report/page/route.js";
import { atPlace, atStep, chosen } from "report/steps/step-state.js";

export class StepControls {
  #pane;
  #step;

  constructor(pane) {
    this.#pane = pane;
    find("#step-select").addEventListener("change", ({ target }) => go(this.#atStep(target.value)));
    find("#base select").addEventListener("change", ({ target }) =>
      change({ from: target.value, ...this.#withoutLeftSide() }),
    );
  }

  show({ step, base, mode, caption }) {
    fill(find("#step-title"), caption.title);
    fill(find("#step-facts"), caption.facts).title = caption.facts;
    fill(find("#pass-text"), caption.pass_text).title = caption.pass_text ?? "";

    const at = index.steps.indexOf(step);
    const matters = (each) => !each.quiet;
    const neighbours = {
      "#previous-step": index.steps.slice(0, at).findLast(matters),
      "#next-step": index.steps.slice(at + 1).find(matters),
    };
    for (const [button, other] of Object.entries(neighbours)) {
      pointTo(find(button), () => other && this.#atStep(other.id));
    }
    for (const item of findAll("#step-list [data-step]")) {
      const isCurrent = item.dataset.step === `${step.id}`;
      pointTo(item, () => this.#atStep(item.dataset.step));
      setAttribute(item, "aria-current", isCurrent && "step");
      if (isCurrent && step !== this.#step) item.scrollIntoView({ block: "nearest" });
    }
    this.#step = step;
    find("#step-select").value = step.id;

    for (const button of findAll("#modes a")) {
      const other = button.dataset.mode;
      pointTo(button, () => (base || other === "ir") && this.#inMode(other, mode));
      setAttribute(button, "aria-current", other === mode && "true");
    }
    const options = step.bases.map(({ id, label }) => element("option", { value: id }, label));
    fill(find("#base select"), options).value = base?.id;
    find("#base").hidden = find("#unfold").hidden = mode === "ir";
    find("#unfold").setAttribute("aria-pressed", route().open === "all");
  }

  #atStep(id) {
    return atStep(id, this.#followed());
  }

  /** The op under the cursor. A search that the reader has not moved in starts again. */
  #followed() {
    const state = route();
    const { cursor, content } = this.#pane;
    const op = state.line ? null : state.op;
    const isOnFirstMatch = state.q && !state.line && !state.was && !op;
    if (!cursor || isOnFirstMatch) return op ? { op } : null;
    return {
      op: op ?? content[cursor.side]?.originsAt(cursor.line).join(),
      was: `${chosen(state).step.id}:${writePlace(cursor)}`,
    };
  }

  /** A diff that is not scrolled may still start far down, after a fold. */
  #inMode(mode, present) {
    const state = route();
    const isFolded = present !== "ir" && mode === "ir" && this.#pane.content;
    return { ...state, mode, scroll: state.scroll ?? (isFolded ? this.#pane.scroll : null) };
  }

  /** Against another step, the lines of the right side stay what they are. */
  #withoutLeftSide() {
    const { side, scroll } = route();
    if (side === "left") return { ...atPlace(null), open: null };
    return { scroll: scroll?.startsWith("-") ? null : scroll, open: null, select: null };
  }
}
