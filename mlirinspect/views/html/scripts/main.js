// Shows the view that the URL names.

import { LineageView } from "report/lineage/lineage-view.js";
import { DocumentView } from "report/page/document-view.js";
import { fill, find, findAll, setAttribute } from "report/page/dom.js";
import { listenToKeys } from "report/page/keys.js";
import { route } from "report/page/route.js";
import { setUpTheme } from "report/page/theme.js";
import { StepView } from "report/steps/step-view.js";

const VIEWS = { overview: DocumentView, passes: DocumentView, ir: StepView, lineage: LineageView };
const sections = findAll(".view");
const made = new Map();
let current;

async function show() {
  const wanted = route();
  const section = sections.find(({ id }) => id === wanted.view) ?? sections[0];
  for (const each of sections) each.hidden = each !== section;
  for (const tab of findAll(".tabs a")) {
    const isCurrent = tab.dataset.view === section.id;
    setAttribute(tab, "aria-current", isCurrent && "page");
    // A tab leads back to where the reader left its view.
    if (isCurrent && section.id === wanted.view) tab.href = location.hash;
  }
  if (!made.has(section)) made.set(section, new VIEWS[section.id](section));
  const isAnother = current !== made.get(section);
  current = made.get(section);
  await current.show(wanted);
  if (isAnother)
    (find("#code", section) ?? section).focus({ preventScroll: true, focusVisible: false });
  find("#problem").hidden = true;
}

function complain(error) {
  fill(find("#problem"), `This view cannot be shown: ${error.message}`).hidden = false;
  console.error(error);
}

// Views unpack their data, which takes a moment, so they are shown one after the other.
let queue = Promise.resolve();
let waiting = 0;

function update() {
  waiting++;
  document.body.setAttribute("aria-busy", true);
  queue = queue
    .then(() => waiting === 1 && show())
    .catch(complain)
    .finally(() => document.body.setAttribute("aria-busy", --waiting > 0));
}

setUpTheme();
listenToKeys(() => current?.keys);
addEventListener("hashchange", update);
update();
