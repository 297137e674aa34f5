// Finds a value's definition and uses, and a label's.
//
// Sibling regions use the same names, so each definition has a scope: a stretch of lines, which the
// indentation gives. An occurrence of a name belongs to the innermost definition whose scope holds
// its line. The answer is thus the same from the definition and from each use.

import { tokens } from "report/page/highlight.js";

const RESULTS = /^\s*(?:%[\w.$-]+(?::\d+)?,?\s*)+=/;
const LABEL = /^(?:\s*\^|[\w.$-]+:)/;
/** What follows a region's argument, as in `@f(%x: f32)`, `for %i = ` and `(%i, %j) in `. */
const AFTER_ARGUMENT = /^(?::\s| = |(?:, %[\w.$-]+)*\) (?:=|in) )/;
/** A line that opens a further region of the op above it, as `} else {` does. */
const NEXT_REGION = /^\s*(?:\}.*|cond )\{$/;

export const valuesIn = (text, language) =>
  tokens(text, language).filter(({ kind }) => kind === "value");

/** A block's label is printed less deep than the block. Blank lines and comments end nothing. */
function depth(text) {
  const indent = text.search(/\S/);
  return indent < 0 || text[indent] === ";" ? Infinity : indent + (LABEL.test(text) ? 2 : 0);
}

/** The first and last line of the region that holds a line. */
function regionAround(lines, line) {
  const level = depth(lines[line]);
  let [first, last] = [line, line];
  while (first > 0 && depth(lines[first - 1]) >= level) first--;
  while (last + 1 < lines.length && depth(lines[last + 1]) >= level) last++;
  return { first, last };
}

/** The first and last line of the op that starts on a line, with its regions. */
function opFrom(lines, first) {
  const level = depth(lines[first]);
  const goesOn = (text) => depth(text) > level || (depth(text) === level && NEXT_REGION.test(text));
  let last = first;
  while (last + 1 < lines.length && goesOn(lines[last + 1])) last++;
  return { first, last };
}

/** The scope of the definition at a place, or null if the place is a use. */
function scopeOf({ lines, language }, { line, start, end }) {
  const text = lines[line];
  // Assembly has no regions, and its only names are labels.
  if (language === "asm") return start ? null : { first: 0, last: lines.length };
  if (LABEL.test(text) || start < text.match(RESULTS)?.[0].length) return regionAround(lines, line);
  if (!text.startsWith("define ") && !AFTER_ARGUMENT.test(text.slice(end))) return null;
  const scope = opFrom(lines, line);
  return scope.last > line || text.includes("func ") ? scope : null;
}

function placesOf(name, { lines, language }) {
  // A label of LLVM IR is defined without its sigil.
  const bare = language === "llvm" ? name.slice(1) : name;
  return lines.flatMap((text, line) =>
    text.includes(name) || text.startsWith(bare)
      ? valuesIn(text, language)
          .filter((token) => token.name === name)
          .map(({ start, end }) => ({ line, start, end }))
      : [],
  );
}

/** `{ name, definition, uses }`, where each place is `{ line, start, end }`. */
export function traceValue(snapshot, line, name) {
  const places = placesOf(name, snapshot);
  const definitions = places.flatMap((place) => {
    const scope = scopeOf(snapshot, place);
    return scope ? { place, ...scope } : [];
  });
  const definitionAt = new Array(snapshot.lines.length).fill(null);
  const size = ({ first, last }) => last - first;
  // The innermost is written last. Of two definitions in one scope, the first counts.
  for (const each of definitions.reverse().sort((a, b) => size(b) - size(a))) {
    definitionAt.fill(each.place, each.first, each.last + 1);
  }
  const definition = definitionAt[line];
  const uses = places.filter((it) => it !== definition && definitionAt[it.line] === definition);
  return { name, definition, uses };
}
