// Shortcuts. They work wherever the focus is, but for boxes and menus, which take what is typed.
// Many press a control that is marked with `data-key`.

import { find, findAll } from "report/page/dom.js";
import { isBusy, whenShown } from "report/page/route.js";

const controlFor = (name) =>
  findAll("[data-key]").find((each) => each.dataset.key === name && each.checkVisibility());

/** As in "j", "J", "Shift+ArrowUp" or "Ctrl+a". Many keyboards need AltGr for a bracket. */
function nameOf(event) {
  const { key, ctrlKey, metaKey, altKey, shiftKey } = event;
  if (event.getModifierState("AltGraph")) return key;
  const held = [(ctrlKey || metaKey) && "Ctrl", altKey && "Alt", shiftKey && key[1] && "Shift"];
  return [...held.filter(Boolean), key].join("+");
}

function leave(control) {
  find(".code, #canvas", control.closest(".panel, .view")).focus({ preventScroll: true });
}

/** After a choice with the pointer, the next key is meant as a shortcut. */
function leaveMenusOnceChosen() {
  let pressed;
  addEventListener("pointerdown", ({ target }) => {
    pressed = target.closest("select");
  });
  addEventListener("change", ({ target }) => {
    if (target === pressed) leave(target);
    pressed = null;
  });
}

export function listenToKeys(keysOfView) {
  leaveMenusOnceChosen();
  addEventListener("keydown", (event) => {
    const name = nameOf(event);
    if (event.target.matches("input[type=search], select")) {
      if (name !== "Escape") return;
      event.preventDefault();
      return leave(event.target);
    }
    const control = controlFor(name);
    if (!control && !keysOfView()?.[name]) return;
    event.preventDefault();
    // At once, as the next keys are meant for the box.
    if (control?.matches("input")) return control.select();
    if (event.repeat && isBusy()) return;
    whenShown(keysOfView()?.[name] ?? (() => controlFor(name)?.click()));
  });
}
