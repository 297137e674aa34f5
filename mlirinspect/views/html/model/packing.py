"""The model's layers in the shape that the scripts read. parts.js describes it."""

from collections.abc import Sequence

from mlirinspect.compare.dataflow import dataflow
from mlirinspect.ir.lines.listing import Listing
from mlirinspect.records.origin import Origin
from mlirinspect.views.html.model.flow import Flow
from mlirinspect.views.html.model.layout import Sketch, lay_out
from mlirinspect.views.html.model.parts import Part, model_of
from mlirinspect.views.html.model.wiring import Link
from mlirinspect.views.html.steps.packing import Json

# These follow the fonts and paddings of model.css.
_NAME_CHARACTER, _LABEL_CHARACTER = 7.4, 6.4
_PADDING_OF_OP, _PADDING_OF_LAYER, _ROOM_FOR_TIMES = 24, 56, 44
_NARROWEST_LAYER, _WIDEST = 130, 360


def pack_model(name: str, source: Listing, origins: Sequence[Origin]) -> Json | None:
    """Return None if the source has no ops to draw."""
    flow = Flow(dataflow(source, source.origins, origins))
    if not flow.ops:
        return None
    model = model_of(flow, name)
    return _packed(model, _names_of_inputs(model, flow))


def _packed(part: Part, names: dict[int, str]) -> Json:
    packed: Json = {"kind": part.kind, "name": part.name}
    if part.copies:
        return packed | {"copies": [[op.origin.id, *op.joined] for op in part.copies]}
    links = [
        link._replace(label=f"{names[at]}: {link.label}") if at in names else link
        for at, link in enumerate(part.wiring.links)
    ]
    return packed | {"paths": part.paths, "times": part.times} | _inside(part.parts, links)


def _inside(parts: Sequence[Part], links: Sequence[Link]) -> Json:
    """Lay a layer out. Each link's label is a box too, numbered after the parts."""
    edges: list[tuple[int, int, int | None]] = []
    top, bottom = [], []
    widths = [*map(_width_of, parts), *(_width_of_label(link.label) for link in links)]
    for box, link in enumerate(links, len(parts)):
        if link.source:
            edges.append((link.source[0], box, link.source[1]))
        else:
            top.append(box)
        edges += [(box, part, port) for part, port in link.targets]
        if link.leaves:
            # A value that is used inside as well goes on from its label to a point at the bottom.
            if link.targets:
                edges.append((box, len(widths), None))
                widths.append(1)
            bottom.append(len(widths) - 1 if link.targets else box)
    ends = tuple((start, end) for start, end, _ in edges)
    layout = lay_out(Sketch(tuple(widths), ends, tuple(top), tuple(bottom)))
    exits = iter(bottom)
    return {
        "parts": [_packed(part, {}) for part in parts],
        "links": [(link.label, next(exits) if link.leaves else None) for link in links],
        "inputs": top,
        "boxes": [(*place, width) for place, width in zip(layout.places, widths, strict=True)],
        "edges": [(*edge, route) for edge, route in zip(edges, layout.routes, strict=True)],
    }


def _width_of(part: Part) -> int:
    text = round(_NAME_CHARACTER * len(part.name))
    if part.copies:
        return min(text + _PADDING_OF_OP, _WIDEST)
    width = text + _PADDING_OF_LAYER + _ROOM_FOR_TIMES * (part.times > 1)
    return min(max(width, _NARROWEST_LAYER), _WIDEST)


def _width_of_label(label: str) -> int:
    return min(round(_LABEL_CHARACTER * len(label)) + 10, _WIDEST)


def _names_of_inputs(model: Part, flow: Flow) -> dict[int, str]:
    """Map the links that carry the model's arguments to their names in Python."""
    names: dict[int, list[str]] = {}
    for value, link in model.wiring.inputs.items():
        origins = flow.graph.nodes[value.producer]["origins"]
        known = [each.partition("=")[0] for origin in origins[:1] for each in origin.parameters]
        number = value.name.removeprefix("%arg")
        is_known = number.isdecimal() and int(number) < len(known)
        names.setdefault(link, []).append(known[int(number)] if is_known else "")
    return {link: ", ".join(all_) for link, all_ in names.items() if all(all_)}
