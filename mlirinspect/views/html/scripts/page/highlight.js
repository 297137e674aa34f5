// Colours one line at a time, so that only the lines in view cost anything.

import { element } from "report/page/dom.js";

const STRING = /"(?:[^"\\]|\\.)*"/;
const NUMBER = /(?<![\w.])-?\d(?:[\w.]|(?<=[eE])[+-])*/;

const grammar = (kinds) =>
  new RegExp(
    Object.entries(kinds)
      .map(([kind, pattern]) => `(?<${kind}>${pattern.source})`)
      .join("|"),
    "g",
  );

const GRAMMARS = {
  mlir: grammar({
    comment: /\/\/.*/,
    op: /"[a-z_]\w*\.[\w.]+"(?=\()|(?<![\w.!#<@%])[a-z_]\w*\.[a-zA-Z_][\w.]*|\b(?:module|return|call)\b/,
    string: STRING,
    value: /[%^][\w.$-]+/,
    symbol: /@[\w.$-]+/,
    type: /!?\b(?:tensor|memref|vector)<[^<>]*>|![\w.]+(?:<[^<>]*>)?|#[a-zA-Z_][\w.]*|\b(?:index|[su]?i\d+|b?f\d+)\b/,
    number: NUMBER,
  }),
  llvm: grammar({
    comment: /;.*/,
    string: STRING,
    op: /(?<=^\s*(?:%\S+ = )?)[a-z_]+\b(?![\w.]*:)/,
    value: /%[\w.$-]+|^[\w.$-]+(?=:)/,
    symbol: /@[\w.$-]+/,
    type: /\b(?:i\d+|ptr|half|bfloat|float|double|void|label)\b/,
    number: NUMBER,
  }),
  asm: grammar({
    comment: /(?:#\s|\/\/).*/,
    string: STRING,
    value: /\.L[\w.$]+|\bL(?:BB|CPI|tmp)\w+/,
    symbol: /^[\w.$]+:/,
    op: /(?<=^\s+)[a-z.][\w.]*/,
    type: /%\w+/,
    number: NUMBER,
  }),
  python: grammar({
    comment: /#.*/,
    string: /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'/,
    keyword:
      /\b(?:and|as|assert|class|def|elif|else|except|for|from|if|import|in|is|lambda|not|or|raise|return|try|while|with|yield|None|True|False)\b/,
    symbol: /\b\w+(?=\()/,
    number: NUMBER,
  }),
};

export function tokens(text, language) {
  if (!GRAMMARS[language]) return [];
  return [...text.matchAll(GRAMMARS[language])].map((match) => ({
    start: match.index,
    end: match.index + match[0].length,
    // LLVM IR defines a block as `5:` and uses it as `%5`.
    name: language === "llvm" ? match[0].replace(/^%?/, "%") : match[0],
    kind: Object.keys(match.groups).find((kind) => match.groups[kind]),
  }));
}

/** A line as nodes. Each of `marks` is `{ start, end, kind }`, and may cut across tokens. */
export function highlighted(text, language, marks = []) {
  const spans = [...tokens(text, language), ...marks];
  const cuts = [...new Set([0, text.length, ...spans.flatMap(({ start, end }) => [start, end])])];
  cuts.sort((a, b) => a - b);
  return cuts.slice(1).map((end, at) => {
    const piece = text.slice(cuts[at], end);
    const over = spans.filter((span) => span.start < end && span.end >= end);
    if (!over.length) return piece;
    const value = over.find(({ kind }) => kind === "value")?.name;
    const classes = over.map(({ kind }) => `.t-${kind}`).join("");
    return element(`span${classes}`, { "data-value": value }, piece);
  });
}
