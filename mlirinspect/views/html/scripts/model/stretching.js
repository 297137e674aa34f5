// Makes room for unfolded parts in a layout that Graphviz made while they were folded.
//
// A row is as tall as its tallest box. An unfolded part grows about its middle, and pushes aside
// the boxes of its row and the edges that pass through it:
//
//        [a] [b] |              [a] [b] |_____
//         |   |  |       __________/ _|______  |
//        [c] [d] |   ->  [c]        [   d    ] |
//
// Each row keeps its order, so no boxes come to overlap and no edges come to cross.

const HEIGHTS = { op: 26, layer: 42, stretch: 42, label: 16 };
const [LEAST_GAP, LARGEST_GAP] = [12, 56];
/** The gap between two rows grows by a pixel for so many that an edge moves sideways in it. */
const FLATTEST_SLOPE = 12;
const PADDING = 14;
const HEADER = 30;

const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);

/** `{ width, height, boxes, lines }`. A box is `{ x, y, width, height }`, with x at its middle. */
export function arrange(part, open) {
  const boxes = part.boxes.map(([x, row, folded], at) => {
    const child = part.parts[at];
    const inside = open.has(child) ? arrange(child, open) : null;
    const width = Math.max(folded, inside?.width ?? 0);
    const height = inside?.height ?? HEIGHTS[child?.kind ?? "label"];
    return { x, row, width, height, inside, push: (width - folded) / 2 };
  });
  const rows = [];
  for (const [row, members] of Map.groupBy(boxes, ({ row }) => row)) rows[row] = { members };
  const passes = part.edges.map(([from, , , xs]) =>
    xs.map((x, at) => passing(rows, boxes[from].row + 1 + at, x)),
  );
  const middles = boxes.map(({ x, row }) => pushed(rows[row], x));
  const reach = (side) =>
    largest([
      ...boxes.map(({ width }, at) => side * middles[at] + width / 2),
      ...passes.flat().map((x) => side * x),
    ]) + PADDING;
  const [margin, width] = [reach(-1), reach(-1) + reach(1)];
  boxes.forEach((box, at) => {
    box.x = middles[at] + margin;
  });
  const routes = part.edges.map((edge, at) =>
    routeOf(
      part,
      boxes,
      edge,
      passes[at].map((x) => x + margin),
    ),
  );
  const height = stack(rows, routes, part.parent ? HEADER : PADDING) + PADDING;
  const stub = (at, y) => `M${boxes[at].x} ${boxes[at].y + boxes[at].height / 2}V${y}`;
  const lines = [
    ...routes.map((route) => pathOf(route, rows)),
    ...(part.parent ? part.inputs : []).map((at) => stub(at, 0)),
    ...part.links.flatMap(([, exit]) => (exit == null ? [] : stub(exit, height))),
  ];
  return { width, height, boxes, lines };
}

const pushed = ({ members }, x) =>
  members.reduce((sum, box) => sum + Math.sign(x - box.x) * box.push, x);

/** An edge that passes outside two unfolded parts does not swing back in between them. */
function passing(rows, row, x) {
  const own = pushed(rows[row], x);
  const side = Math.sign(x - rows[row].members[0].x);
  if (rows[row].members.some((box) => Math.sign(x - box.x) !== side)) return own;
  const furthest = (some) => largest(some.map((each) => side * pushed(each, x)));
  const [above, below] = [rows.slice(Math.max(row - 3, 0), row + 1), rows.slice(row, row + 4)];
  return side * Math.min(furthest(above), furthest(below));
}

/** An edge has an x in each of its rows. At an unfolded part, it meets the link inside. */
function routeOf({ parts }, boxes, [from, to, port], passes) {
  const meet = (at, towards, innerBox) => {
    const { x, width, inside } = boxes[at];
    if (inside && port != null) return x - inside.width / 2 + inside.boxes[innerBox(parts[at])].x;
    const reach = parts[at] ? Math.max(width / 2 - PADDING, 0) : 0;
    return x + Math.max(-reach, Math.min(towards - x, reach));
  };
  const first = meet(from, passes[0] ?? boxes[to].x, ({ links }) => links[port][1]);
  const last = meet(to, passes.at(-1) ?? first, (part) => part.parts.length + port);
  return {
    start: boxes[from],
    end: boxes[to],
    xs: [first, ...passes, last],
    isToPart: to in parts,
  };
}

/** Gives each row its `top` and `bottom`, and each box its y. Returns the last bottom. */
function stack(rows, routes, start) {
  const gaps = rows.map(() => LEAST_GAP);
  for (const { start, xs } of routes) {
    xs.slice(1).forEach((x, at) => {
      const wanted = Math.min(LEAST_GAP + Math.abs(x - xs[at]) / FLATTEST_SLOPE, LARGEST_GAP);
      gaps[start.row + at] = Math.max(gaps[start.row + at], Math.round(wanted));
    });
  }
  rows.forEach((row, at) => {
    row.top = at ? rows[at - 1].bottom + gaps[at - 1] : start;
    row.bottom = row.top + largest(row.members.map(({ height }) => height));
    for (const box of row.members) box.y = Math.round((row.top + row.bottom - box.height) / 2);
  });
  return rows.at(-1).bottom;
}

/** An SVG path, which is straight within a row and bends only between two. */
function pathOf({ start, end, xs, isToPart }, rows) {
  const hasArrow = isToPart && !end.inside;
  const bends = xs.slice(1).map((x, at) => {
    const above = rows[start.row + at].bottom;
    const below = rows[start.row + at + 1].top - (hasArrow ? 4 : 0);
    const middle = (above + below) / 2;
    return `V${above}C${xs[at]} ${middle} ${x} ${middle} ${x} ${below}`;
  });
  const ending = `V${isToPart ? end.y - 1 : end.y + end.height / 2}${hasArrow ? "m-3 -4l3 4l3 -4" : ""}`;
  return `M${xs[0]} ${start.y + start.height}${bends.join("")}${ending}`;
}
