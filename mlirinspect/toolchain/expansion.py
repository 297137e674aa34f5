"""Turns named pipelines into single passes, and explains what a toolchain refuses."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from mlirinspect.errors import InputError, suggest
from mlirinspect.process.protocol import TaskError
from mlirinspect.records.pipeline import Pass, parse_passes, pipeline_text, shipped_pipelines

DESCRIBES_TARGET = "attach-target"
"""A pass with this in its name checks its options only when it runs, and needs no IR for that."""


class PipelineRefused(TaskError):
    """The compiler does not take a pipeline. The argument is what it said."""


class UnknownPass(InputError):
    def __init__(self, name: str, known: Iterable[str]) -> None:
        shipped = [each.name for p in shipped_pipelines().values() for each in p.passes]
        candidates = (each for each in (*shipped, *sorted(known)) if each != name)
        super().__init__(f"unknown pass '{name}'", suggest(name, candidates))
        self.name = name


@dataclass(frozen=True)
class Expander:
    compiler: str
    spell_out: Callable[[str], str]
    """This has the compiler print a pipeline as it would run it, or raises PipelineRefused."""
    known_passes: Callable[[], Iterable[str]]

    def expand(self, passes: Sequence[Pass]) -> tuple[Pass, ...]:
        """The compiler spells out every option. Without the defaults a pass is portable."""
        for each in passes:
            if each.name == "tosa-attach-target" and {"profiles=", "profiles={}"} & {*each.options}:
                raise InputError("a TOSA target needs a profile", "Name pro_int, pro_fp or both.")
        expanded = self.spelt_out(passes)
        bare = self.spelt_out([replace(each, options=()) for each in expanded])
        return tuple(
            replace(each, options=tuple(o for o in each.options if o not in default.options))
            for each, default in zip(expanded, bare, strict=True)
        )

    def spelt_out(self, passes: Sequence[Pass]) -> tuple[Pass, ...]:
        spelt_out: list[Pass] = []
        for is_own, group in groupby(passes, lambda each: each.is_own):
            written = list(group)
            spelt_out += map(_checked_own, written) if is_own else self._ask_compiler(written)
        return tuple(spelt_out)

    def _ask_compiler(self, passes: Sequence[Pass]) -> tuple[Pass, ...]:
        try:
            return parse_passes(self.spell_out(pipeline_text(passes)))
        except PipelineRefused as refusal:
            if len(passes) == 1:
                raise self._explain(passes[0], str(refusal)) from None
        return tuple(each for one in passes for each in self.spelt_out([one]))

    def _explain(self, refused: Pass, complaint: str) -> InputError:
        if "does not refer to a registered pass" in complaint:
            return UnknownPass(refused.name, self.known_passes())
        if anchor := re.search(r"restricted to '([\w.]+)'", complaint):
            hint = f"Write it as {anchor[1]}({refused.name})."
            return InputError(f"the pass '{refused.name}' runs only on {anchor[1]}", hint)
        if option := re.search(r"no such option (\S+)", complaint):
            bare = self.spelt_out([replace(refused, options=())])
            known = [o.partition("=")[0] for b in bare if b.name == refused.name for o in b.options]
            message = f"the pass '{refused.name}' has no option '{option[1]}'"
            return InputError(message, suggest(option[1], known))
        return InputError(f"{self.compiler} refuses '{refused.text}'", complaint.strip())


def _checked_own(own: Pass) -> Pass:
    if own.options or own.anchors:
        message = f"the pass '{own.name}' runs on the module, and has no options"
        raise InputError(message, "Write its name alone.")
    return own
