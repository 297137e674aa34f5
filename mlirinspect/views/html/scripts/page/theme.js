// Light or dark: as the system has it, until the reader chooses.

import { find } from "report/page/dom.js";

const KEY = "mlirinspect-theme";
const { dataset } = document.documentElement;

/** Browsers may deny storage to a page that comes from a file. */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

export function setUpTheme() {
  dataset.theme = withStorage((storage) => storage.getItem(KEY)) ?? "";
  find("#theme").addEventListener("click", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    dataset.theme = (dataset.theme || system) === "dark" ? "light" : "dark";
    withStorage((storage) => storage.setItem(KEY, dataset.theme));
  });
}
