// Shows the view that the state names.

import { LineageView } from "report/lineage/lineage-view.js";
import { ModelView } from "report/model/model-view.js";
import { DocumentView } from "report/page/document-view.js";
import { fill, find, findAll, setAttribute } from "report/page/dom.js";
import { listenToKeys } from "report/page/keys.js";
import { listenToLinks, pointTo } from "report/page/links.js";
import { lastState, startRouting } from "report/page/route.js";
import { showSurroundings } from "report/page/surroundings.js";
import { setUpTheme } from "report/page/theme.js";
import { StepView } from "report/steps/step-view.js";

const VIEWS = {
  overview: DocumentView,
  passes: DocumentView,
  ir: StepView,
  lineage: LineageView,
  model: ModelView,
};
const sections = findAll(".view");
const made = new Map();
let current;

async function show(state) {
  const section = sections.find(({ id }) => id === state.view) ?? sections[0];
  for (const each of sections) each.hidden = each !== section;
  for (const tab of findAll(".tabs a")) {
    const { view } = tab.dataset;
    setAttribute(tab, "aria-current", view === section.id && "page");
    pointTo(tab, () => lastState(view) ?? { view });
  }
  if (!made.has(section)) made.set(section, new VIEWS[section.id](section));
  const isAnother = current !== made.get(section);
  current = made.get(section);
  await current.show(state);
  const { activeElement } = document;
  if (activeElement === document.body || (isAnother && !section.contains(activeElement)))
    (find("#code, #canvas", section) ?? section).focus({
      preventScroll: true,
      focusVisible: false,
    });
  find("#problem").hidden = true;
}

function complain(error) {
  fill(find("#problem"), `This view cannot be shown: ${error.message}`).hidden = false;
  console.error(error);
}

setUpTheme();
showSurroundings();
listenToLinks();
listenToKeys(() => current?.keys);
startRouting((state) => show(state).catch(complain));
