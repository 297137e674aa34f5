// The one state of the page. The screen is a function of it, and the URL is a copy of it.
//
// `go` and `change` set the state, and the screen follows. `keep` goes the other way: the reader
// has scrolled or selected, the screen shows that already, and the state follows. So a reload,
// Back and a pasted link all restore the screen by the same code that a click runs.
//
// Beside the URL, each entry of the history holds where each view and each step was left.

import { index } from "report/page/data.js";
import { link, parse } from "report/page/url.js";

/** Browsers refuse a page that rewrites its URL much more often, as a held key would. */
const MILLISECONDS_BETWEEN_SAVES = 150;

const lastStates = { ...history.state };
const waiting = [];
let state, show, saveTimer;
let [isStale, isShowing, lastSave] = [false, false, -Infinity];

export const route = () => state;
export const isBusy = () => isShowing;

/** Where the reader left a view, or a step of it. */
export const lastState = (view, step) => lastStates[step == null ? view : `${view}/${step}`];

/** Small moves, such as a key's, `replace` the URL so that they do not fill the history. */
export function go(target, { replace = false } = {}) {
  if (!replace) save();
  setState(link(target));
  if (replace) saveSoon();
  else if (link(state) !== location.hash) history.pushState(lastStates, "", link(state));
  refresh();
}

export const change = (changes, options) => go({ ...state, ...changes }, options);

export function keep(changes) {
  // What is on the screen now is about to be replaced.
  if (isShowing) return;
  setState(link({ ...state, ...changes }));
  saveSoon();
}

/** Runs an action once the screen shows the state, so that keys typed ahead act in order. */
export function whenShown(action) {
  waiting.push(action);
  if (!isShowing) catchUp();
}

/** `showState` gives a promise, which does not fail. */
export function startRouting(showState) {
  show = showState;
  history.scrollRestoration = "manual";
  addEventListener("popstate", () => {
    setState(location.hash);
    saveSoon();
    refresh();
  });
  setState(location.hash);
  refresh();
}

/** Writes what is still unsaved into the present entry of the history. */
export function save() {
  if (saveTimer) write();
}

function setState(hash) {
  state = parse(hash);
  lastStates[state.view] = lastStates[`${state.view}/${state.step ?? index.first_step}`] = state;
}

function refresh() {
  isStale = true;
  if (!isShowing) catchUp();
}

async function catchUp() {
  while (!isShowing && (isStale || waiting.length)) {
    if (isStale) {
      [isStale, isShowing] = [false, true];
      tellIfBusy();
      await show(state);
      isShowing = false;
    } else waiting.shift()();
  }
  tellIfBusy();
}

function saveSoon() {
  const wait = lastSave + MILLISECONDS_BETWEEN_SAVES - performance.now();
  if (wait <= 0) return write();
  saveTimer ??= setTimeout(write, wait);
  tellIfBusy();
}

function write() {
  clearTimeout(saveTimer);
  [saveTimer, lastSave] = [null, performance.now()];
  history.replaceState(lastStates, "", link(state));
  tellIfBusy();
}

function tellIfBusy() {
  document.body.setAttribute("aria-busy", isShowing || Boolean(saveTimer));
}
