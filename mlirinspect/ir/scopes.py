"""Finds the definition of each name in a text. Regions reuse names, and uses can come first."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mlirinspect.ir.syntax import Form

TOP = -1
"""The parent of a line that is in no region."""
UNDEFINED = -1


@dataclass
class _Region:
    owner: int
    hidden: dict[str, int | None] = field(default_factory=dict)
    """What each name that is defined here meant outside."""
    labels: dict[str, int] = field(default_factory=dict)
    waiting: list[tuple[int, Sequence[str]]] = field(default_factory=list)
    """Lines that use a name ahead of its definition, with the names that they use."""


class Scopes:
    """The data flow and nesting of lines.

    A value is a number. The first value that a line defines has the line's own number;
    further ones are numbered from the end of the text.
    """

    def __init__(self, forms: Sequence[Form], names: Sequence[str]) -> None:
        self.uses: list[tuple[int, ...]] = []
        """For each line, the values and blocks that it uses."""
        self.parents: list[int] = []
        """For each line, the op whose region holds it, or that it closes."""
        self.further_values: dict[tuple[int, int], int] = {}
        """By line, and by position among the line's definitions."""
        self.arguments: dict[int, list[int]] = {}
        """For a line that names a region's arguments, their positions among its names."""
        self.undefined: dict[int, list[str]] = {}
        self._size = len(forms)
        self._visible: dict[str, int | None] = {}
        self._regions = [_Region(TOP)]
        self._signature: list[tuple[str, int]] = []
        self._read(forms, names)

    def _read(self, forms: Sequence[Form], names: Sequence[str]) -> None:
        visible, region, end = self._visible, self._regions[-1], 0
        look_up = visible.get
        for line, form in enumerate(forms):
            start, end = end, end + form.names
            self.parents.append(region.owner)
            if not form.plain:
                self._read_structure(line, form, names[start:end])
                region = self._regions[-1]
                continue
            # Nearly every line comes this way, so `_use` and `_define` are written out.
            used = names[start + form.results : end]
            values = tuple(map(look_up, used))
            if None in values:
                region.waiting.append((line, used))
            self.uses.append(values)  # type: ignore[arg-type]
            if form.results:
                name = names[start]
                region.hidden.setdefault(name, look_up(name))
                visible[name] = line
        while len(self._regions) > 1:
            self._leave()
        for line, used in self._resolve(self._regions[0]):
            pairs = list(zip(used, self.uses[line], strict=True))
            self.undefined[line] = [name for name, value in pairs if value is None]
            self.uses[line] = tuple(UNDEFINED if value is None else value for _, value in pairs)

    def _read_structure(self, line: int, form: Form, names: Sequence[str]) -> None:
        owner = self._leave() if form.closes and len(self._regions) > 1 else line
        # A visible name cannot be defined again, so there it is a use, whatever it looks like.
        arguments = [at for at in sorted(form.binders) if self._visible.get(names[at]) is None]
        bound = set(arguments)
        self._use(line, [names[at] for at in range(form.results, len(names)) if at not in bound])
        for position, name in enumerate(names[: form.results]):
            if form.is_label and not position:
                # LLVM IR defines `5:` and uses `%5`.
                self._regions[-1].labels[name if name[0] in "^%.L" else f"%{name}"] = line
            else:
                self._define(name, self._value(line, position))
        if arguments:
            self.arguments[line] = arguments
        for position, at in enumerate(arguments, form.results):
            self._signature.append((names[at], self._value(line, position)))
        if form.opens:
            self._regions.append(_Region(owner))
            # A signature may take several lines before its region opens.
            for name, value in self._signature:
                self._define(name, value)
            self._signature.clear()

    def _value(self, line: int, position: int) -> int:
        further = self.further_values
        return further.setdefault((line, position), self._size + len(further)) if position else line

    def _define(self, name: str, value: int) -> None:
        self._regions[-1].hidden.setdefault(name, self._visible.get(name))
        self._visible[name] = value

    def _use(self, line: int, names: Sequence[str]) -> None:
        values = tuple(map(self._visible.get, names))
        if None in values:
            self._regions[-1].waiting.append((line, names))
        self.uses.append(values)  # type: ignore[arg-type]

    def _leave(self) -> int:
        region = self._regions.pop()
        self._regions[-1].waiting += self._resolve(region)
        self._visible.update(region.hidden)
        return region.owner

    def _resolve(self, region: _Region) -> list[tuple[int, Sequence[str]]]:
        """Fill in the uses that came early. Returns those that this region does not define."""
        left = []
        for line, names in region.waiting:
            values = [
                region.labels.get(name, self._visible.get(name)) if value is None else value
                for name, value in zip(names, self.uses[line], strict=True)
            ]
            self.uses[line] = tuple(values)
            if None in values:
                left.append((line, names))
        return left
