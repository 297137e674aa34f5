// The data in the page. Large parts are gzipped, and unpacked when a view asks for them.

export const index = JSON.parse(document.getElementById("index").textContent);

const KEPT = 24;
const recent = new Map();

function unpack(name, parse) {
  const unpacked = recent.get(name) ?? textOf(name).then(parse);
  recent.delete(name);
  recent.set(name, unpacked);
  if (recent.size > KEPT) recent.delete(recent.keys().next().value);
  return unpacked;
}

function textOf(name) {
  const binary = atob(document.getElementById(name).textContent);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).text();
}

export const loadJson = (name) => unpack(name, JSON.parse);

/**
 * The lines of a snapshot, with the name of each one's op and the ids of its origins. An op "is
 * work" unless it is glue: a constant, an empty tensor, or a cast between dialects.
 */
export async function loadSnapshot({ text, origins, language }) {
  const [lines, table] = await Promise.all([
    unpack(text, (whole) => whole.split("\n")),
    origins && loadJson(origins),
  ]);
  const entry = (line) => table?.entries[table.lines[line]] ?? [null, [], false];
  return {
    lines,
    language,
    hasOrigins: Boolean(table && index.provenance),
    opAt: (line) => entry(line)[0],
    originsAt: (line) => entry(line)[1],
    isWork: (line) => entry(line)[2],
  };
}

/** How many ops of a snapshot have the same origins, as `[ids, count]`. Its text is not needed. */
export async function loadOpsByOrigins({ origins }) {
  const { entries, lines } = await loadJson(origins);
  const counts = entries.map(() => 0);
  for (const entry of lines) counts[entry]++;
  return entries.flatMap(([op, ids], at) => (op ? [[ids, counts[at]]] : []));
}

/** The lines that come from any of the origins, and the one to show first. */
export function linesFrom(snapshot, ids) {
  const isLinked = (line) => snapshot.originsAt(line).some((id) => ids.has(id));
  const lines = ids.size ? [...snapshot.lines.keys()].filter(isLinked) : [];
  // Constants are hoisted to the top, far from the ops that a reader is after.
  return { isLinked, lines, first: lines.find(snapshot.isWork) ?? lines[0] };
}

let provenance;

/** The origins by id, each with its frames from the innermost out, and the Python files. */
export function loadProvenance() {
  provenance ??= loadJson(index.provenance).then(({ origins, stacks, frames, files }) => ({
    origins: origins.map(([op, layer, stack], id) => ({
      id,
      op,
      layer,
      frames: stacks[stack].map((frame) => frames[frame]),
    })),
    files: new Map(files),
  }));
  return provenance;
}
