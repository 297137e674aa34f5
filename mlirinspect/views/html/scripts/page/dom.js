// Builds elements. Strings only ever become text nodes, so a user's text cannot turn into markup.

export const find = (selector, root = document) => root.querySelector(selector);
export const findAll = (selector, root = document) => [...root.querySelectorAll(selector)];

/** `element("a.chip.small", { href }, "text")`. Children that are false or absent are left out. */
export function element(tagAndClasses, attributes = {}, ...children) {
  const [tag, ...classes] = tagAndClasses.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else setAttribute(node, name, value);
  }
  return fill(node, ...children);
}

export function svgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) setAttribute(node, name, value);
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat().filter(Boolean));
  return node;
}

/** Sets an attribute, or removes it if the value is false or absent. */
export function setAttribute(node, name, value) {
  if (value === false || value == null) node.removeAttribute(name);
  else node.setAttribute(name, value);
}

export const number = (value) => value.toLocaleString("en");

export function counted(count, noun) {
  const plural = /(s|ch)$/.test(noun) ? `${noun}es` : `${noun}s`;
  return `${number(count)} ${count === 1 ? noun : plural}`;
}
