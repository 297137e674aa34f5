// Single-key shortcuts. Most press a control that is on the screen, marked with `data-key`.

import { find, findAll } from "report/page/dom.js";

export function listenToKeys(keysOfView) {
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (target.matches("input[type=search], select")) {
      if (key !== "Escape") return;
      event.preventDefault();
      return find(".view:not([hidden]) .code")?.focus();
    }
    const control = findAll("[data-key]").find(
      (each) => each.dataset.key === key && each.checkVisibility(),
    );
    const action = keysOfView()?.[key];
    if (!control && !action) return;
    event.preventDefault();
    if (action) action();
    else if (control.matches("input")) control.select();
    else control.click();
  });
}
