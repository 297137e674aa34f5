// Shows the commands and links that work from where the page is. See surroundings.py.

import { fill, find, findAll } from "report/page/dom.js";

const forShell = (word) =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;

/** Unlike `decodeURIComponent`, this takes any bytes. */
const decoded = (text) =>
  new URLSearchParams(`=${text.replace(/[+&]/g, encodeURIComponent)}`).get("");

export function showSurroundings() {
  const links = find("#surroundings");
  if (!links) return;
  // Some servers drop the `.html`.
  const folder = decoded(location.pathname).match(/^(.*)\/report(?:\.html)?$/)?.[1];
  const isInRun = Boolean(folder?.endsWith(`/${decoded(links.dataset.home)}`));
  links.hidden = !isInRun;
  const canNameRun = isInRun && location.protocol === "file:";
  for (const each of findAll("[data-in-run]")) {
    if (each.dataset.inRun === `${canNameRun}`) each.hidden = false;
    else each.remove();
  }
  if (!canNameRun) return;
  const path = forShell(folder.replace(/^\/(?=[A-Za-z]:)/, ""));
  for (const name of findAll("[data-run-folder]")) fill(name, path);
}
