// Chooses the step, what it is compared with and how, and shows that choice in the IR view.

import { index } from "report/page/data.js";
import { element, fill, find, findAll, setAttribute } from "report/page/dom.js";
import { change, link, route } from "report/page/route.js";

const MODES = ["ir", "split", "unified"];
const narrow = matchMedia("(max-width: 760px)");

export function chosen({ step: id = index.first_step, from, mode }) {
  const byId = (wanted) => index.steps.find((each) => `${each.id}` === `${wanted}`);
  const step = byId(id) ?? byId(index.first_step);
  const base = step.bases.find((each) => `${each.id}` === from) ?? step.bases[0];
  const usual = step.opens_as_diff || from ? (narrow.matches ? "unified" : "split") : "ir";
  return { step, base, mode: !base ? "ir" : MODES.includes(mode) ? mode : usual };
}

/** Another step, shown in the way that the reader has asked for. */
function linkToStep(step) {
  const { mode, q } = route();
  return step && link({ view: "ir", step: step.id, mode, q });
}

export function showControls({ step, base, mode }) {
  fill(find("#step-title"), step.title);
  fill(find("#step-facts"), step.facts);
  fill(find("#pass-text"), step.pass_text);
  find("#pass-text").title = step.pass_text ?? "";

  const at = index.steps.indexOf(step);
  const matters = (each) => !each.quiet;
  const [earlier, later] = [index.steps.slice(0, at), index.steps.slice(at + 1)];
  setAttribute(find("#previous-step"), "href", linkToStep(earlier.findLast(matters)));
  setAttribute(find("#next-step"), "href", linkToStep(later.find(matters)));

  for (const item of findAll("#step-list a")) {
    const isCurrent = item.dataset.step === `${step.id}`;
    item.href = linkToStep({ id: item.dataset.step });
    setAttribute(item, "aria-current", isCurrent && "step");
    if (isCurrent) item.scrollIntoView({ block: "nearest" });
  }
  find("#step-select").value = step.id;

  const { from, side, line, value, q } = route();
  const place = side ? {} : { line, value };
  for (const button of findAll("#modes a")) {
    const target = { view: "ir", step: step.id, from, mode: button.dataset.mode, ...place, q };
    setAttribute(button, "href", (base || target.mode === "ir") && link(target));
    setAttribute(button, "aria-current", target.mode === mode && "true");
  }

  const options = step.bases.map(({ id, label }) => element("option", { value: id }, label));
  fill(find("#base select"), options).value = base?.id;
  find("#base").hidden = mode === "ir";
  find("#unfold").hidden = mode === "ir";
}

export function listenToControls() {
  find("#step-select").addEventListener("change", ({ target }) => {
    location.hash = linkToStep({ id: target.value });
  });
  find("#base select").addEventListener("change", ({ target }) =>
    change({ from: target.value, line: null, side: null, value: null }),
  );
}
