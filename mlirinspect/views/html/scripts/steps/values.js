// Finds a value's definition and uses. Names repeat in sibling regions, which indentation tells apart.

import { tokens } from "report/page/highlight.js";

const RESULTS = /^\s*(?:%[\w.$-]+(?::\d+)?,?\s*)+=/;
const LABEL = /^\s*(?:\^|[\w.$-]+:)/;

export const valuesIn = (text, language) =>
  tokens(text, language).filter(({ kind }) => kind === "value");

/** A block's label is printed less deep than the block. Blank lines end nothing. */
function depth(text) {
  const indent = text.search(/\S/);
  return indent < 0 ? Infinity : indent + (LABEL.test(text) ? 2 : 0);
}

/** The lines of the region at `level` around a line, from the line that opens it. */
function region(lines, line, level) {
  let [first, last] = [line, line];
  while (first > 0 && depth(lines[first]) >= level) first--;
  while (last + 1 < lines.length && depth(lines[last + 1]) >= level) last++;
  return [first, last];
}

function isResult(text, { start }) {
  return start < (text.match(RESULTS)?.[0].length ?? 0);
}

/** Of a block, as in `^bb0(%x: f32)`, or of an op's region, as in `scf.for %i = `. */
function isArgument(text, { start, end }) {
  if (LABEL.test(text)) return text[end] === ":" || start === text.search(/\S/);
  return text.startsWith("define ") || /^(?::\s| = )/.test(text.slice(end, end + 3));
}

/** `{ name, definition, uses }`, where each place is `{ line, start, end }`. */
export function traceValue({ lines, language }, line, name) {
  const placesIn = ([first, last]) =>
    lines.slice(first, last + 1).flatMap((text, offset) =>
      text.includes(name)
        ? valuesIn(text, language)
            .filter((token) => token.text === name)
            .map(({ start, end }) => ({ line: first + offset, start, end }))
        : [],
    );

  // Assembly has no regions, and its only names are labels.
  if (language === "asm") {
    const places = placesIn([0, lines.length]);
    const definition = places.find(({ start }) => start === 0) ?? null;
    return { name, definition, uses: places.filter((it) => it !== definition) };
  }

  // Start inside the line's own region, if it opens one, and work outwards.
  let level = Math.min(depth(lines[line]), lines[line].length) + 1;
  let places = [];
  while (level > 0) {
    const [opener, last] = region(lines, line, level);
    places = placesIn([opener, last]);
    const definition = places.find((place) => {
      const text = lines[place.line];
      if (place.line === opener) return !isResult(text, place) && isArgument(text, place);
      const nested = depth(text) > Math.max(level, depth(lines[opener + 1]));
      return !nested && (isResult(text, place) || (LABEL.test(text) && isArgument(text, place)));
    });
    if (definition) return { name, definition, uses: places.filter((it) => it !== definition) };
    level = Math.min(depth(lines[opener]), level - 1);
  }
  return { name, definition: null, uses: places };
}
