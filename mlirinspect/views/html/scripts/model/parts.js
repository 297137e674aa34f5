// The model as a tree of parts: layers, stretches of a layer, and ops. See model/parts.py.
//
// An op has `copies`: for each time that its layer repeats, its origin and those of its constants.
// Any other part has `parts`, and the layout of those while they are folded:
//
//     links    [label, exit] for each value. `exit` is the box at which it leaves the part
//     boxes    [x, row, width] for each of the parts, then for each link, then for bare exits
//     inputs   the boxes of the links that come in
//     edges    [from, to, port, xs]: two boxes, the link that goes on inside whichever is a part,
//              and an x for each row between them

export class Model {
  /** In the order of the program. A part's `id` is its position here. */
  parts = [];
  #opOfOrigin = new Map();

  constructor(root) {
    this.root = root;
    this.#add(root, null);
  }

  /** The op that an origin is, or has joined. */
  opOf(id) {
    return this.#opOfOrigin.get(id);
  }

  opsOf(ids) {
    return [...new Set(ids.flatMap((id) => this.opOf(id) ?? []))];
  }

  #add(part, parent) {
    Object.assign(part, { parent, id: this.parts.length });
    this.parts.push(part);
    for (const id of part.copies?.flat() ?? []) this.#opOfOrigin.set(id, part);
    for (const child of part.parts ?? []) this.#add(child, part);
    part.ops = part.copies?.length ?? part.parts.reduce((sum, { ops }) => sum + ops, 0);
  }
}

/** From the part's own layer outwards. */
export const layersAround = ({ parent }) => (parent ? [parent, ...layersAround(parent)] : []);

export const withLayers = (part) => [part, ...layersAround(part)];

export const originsIn = (part) => part.copies?.flat() ?? part.parts.flatMap(originsIn);

/** The parts on the screen, in the order of the program. */
export const shownParts = (part, open) =>
  open.has(part) ? part.parts.flatMap((child) => [child, ...shownParts(child, open)]) : [];
