// Between a column of a line's text, and the element that draws the line.

import { firstWhere } from "report/page/sorted.js";

/** The `[node, offset]` of a column, as a range wants it. */
export function nodeAt(code, column) {
  const walker = document.createTreeWalker(code, NodeFilter.SHOW_TEXT);
  let rest = column;
  for (let node = walker.nextNode(); node; node = walker.nextNode()) {
    if (rest < node.length) return [node, rest];
    rest -= node.length;
  }
  return [code, code.childNodes.length];
}

/** The column nearest to a point of the window. Lines wrap, so this searches by measuring. */
export function columnAt(code, { clientX, clientY }) {
  const characters = [...code.textContent.matchAll(/./gsu)];
  const slack = Number.parseFloat(getComputedStyle(code).lineHeight) / 2;
  const range = new Range();
  const at = firstWhere(characters, ({ index, 0: character }) => {
    const [node, offset] = nodeAt(code, index);
    range.setStart(node, offset);
    range.setEnd(node, offset + character.length);
    const { x, y, width, height } = range.getBoundingClientRect();
    const below = y + height / 2 - clientY;
    return Math.abs(below) > slack ? below > 0 : x + width / 2 > clientX;
  });
  return characters[at]?.index ?? code.textContent.length;
}

/** The `[start, end]` of the name or number at a column. */
export function wordAt(text, column) {
  const words = [...text.matchAll(/[%@#!^]?[\w.$-]+/g)];
  const word = words.find(
    ({ index, 0: found }) => index <= column && column <= index + found.length,
  );
  return word ? [word.index, word.index + word[0].length] : [column, column];
}
