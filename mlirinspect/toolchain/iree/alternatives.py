"""Other flags under which IREE may get right what it got wrong. Experiments judge each of them."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from mlirinspect.ir import roles
from mlirinspect.ir.model import Module
from mlirinspect.records import iree_flags
from mlirinspect.records.iree_flags import BACKENDS, DEVICE, LOCAL_BACKENDS, name_of, value_of
from mlirinspect.records.pipeline import Pass
from mlirinspect.toolchain.base import Alternative
from mlirinspect.toolchain.iree.compilation import options_of

DEMOTE_F64 = "iree-input-demote-f64-to-f32"

_OF_THE_TARGET = re.compile(rf"{DEVICE}|{BACKENDS}|{LOCAL_BACKENDS}|.*-target(-.*)?")
_IS_WIDE = re.compile(r"[fi]64|!torch\.float")
_DEMOTION = "IREE demotes f64 to f32 by default, in silence."
_MISREAD = " It leaves the signature of a torch function as it is, and so misreads an f64 there."
_CODEGEN = ("executable-configurations", "executable-targets", "hal")
_ON_BY_DEFAULT = {
    "iree-opt-const-eval": ("global-optimization",),
    "iree-llvmcpu-reassociate-fp-reductions": ("executable-targets",),
}
"""Each of these flags has its effect in these stages."""


def alternatives_to(
    passes: Sequence[Pass], module: Module, known_flags: Collection[str]
) -> Iterator[Alternative]:
    """Yield the flags with one change each, the least drastic first."""
    options = options_of([each for each in passes if each.phase])
    is_for_cpu = value_of(LOCAL_BACKENDS, options) == "llvm-cpu"

    def changed(name: str, value: str | None, stages: tuple[str, ...] = ()) -> Alternative:
        new = [each for each in options if name_of(each) != name]
        new += [f"{name}={value}"] * (value is not None)
        dropped = " ".join(f"--{each}" for each in options if name_of(each) == name)
        return Alternative(
            tuple(replace(each, options=tuple(new)) if each.phase else each for each in passes),
            f"with --{new[-1]}" if value else f"without {dropped}",
            {"iree_flags": iree_flags.flags_text(iree_flags.without_default_target(new) or new)},
            stages,
        )

    # Lowering brings f64 in by itself, as for a division of integers.
    types = (value.type for op in module.walk() for value in (*op.operands, *op.results))
    if value_of(DEMOTE_F64, options) != "false" and any(map(_IS_WIDE.search, types)):
        signatures = (roles.attribute(op, "function_type") or "" for op in module.root.children)
        cause = _DEMOTION + _MISREAD * any("f64>" in each for each in signatures)
        yield replace(changed(DEMOTE_F64, "false", ("input",)), cause=cause)
    for name in dict.fromkeys(map(name_of, options)):
        if not _OF_THE_TARGET.fullmatch(name):
            yield changed(name, None)
    for name, stages in _ON_BY_DEFAULT.items():
        applies = is_for_cpu or "llvmcpu" not in name
        if applies and value_of(name, options) is None and f"--{name}" in known_flags:
            yield changed(name, "false", stages)
    if is_for_cpu:
        # IREE's interpreter shares all but the code generator, and is too slow to recommend.
        yield replace(changed(LOCAL_BACKENDS, "vmvx", _CODEGEN), options={})
