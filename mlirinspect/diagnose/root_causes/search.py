"""Finds root causes: properties of the inputs without which blockers are gone.

A property is a scalar in the signature, a dynamic dimension, or a dtype. It is tried only if a
blocker that has no cause yet depends on that input. The source is then changed, and lowered again.
If it still fails, its blockers are pinned, and only those that are no longer there are claimed.
A profile that TOSA's target lacks is tried in the same way, by changing the target.

Take `x.view(n, -1).cumprod(1)`, where `n` is the dynamic first size of `x`. Through TOSA both ops
are blockers. With the example's size for `n`, `cumprod` still fails, so the dynamic dimension is
the root cause of the `view` alone.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from mlirinspect.diagnose.engine import OutOfTime
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.root_causes import wording
from mlirinspect.diagnose.root_causes.in_ir import InIR, can_be_constant
from mlirinspect.diagnose.root_causes.inputs import Axis, Input, dependents, inputs_of
from mlirinspect.diagnose.root_causes.reimport import InModel, InOnnx
from mlirinspect.diagnose.root_causes.trials import Changed, Effect, RemovalTrials
from mlirinspect.errors import MlirInspectError
from mlirinspect.ir import roles
from mlirinspect.ir.graph import Graph
from mlirinspect.process import scratch_folder
from mlirinspect.progress import Progress
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.options import OnnxOptions, Options
from mlirinspect.records.root_cause import RootCause
from mlirinspect.sources import Source
from mlirinspect.sources.onnx_file.source import OnnxFile
from mlirinspect.toolchain import InvalidIR
from mlirinspect.wording import joined

Item = TypeVar("Item")

_MOST_CHOICES = 12
_INTEGERS = (2, 1, 0)
"""A scalar is given these values in turn. 1 and 0 come last, as many ops fold with them."""
_OTHER_ELEMENTS = {
    "f32": (),
    "si32": ("si64", "f32"),
    "i32": ("i64", "f32"),
    **dict.fromkeys(("si64", "si16", "si8", "ui8"), ("si32", "f32")),
    **dict.fromkeys(("i64", "i16", "i8"), ("i32", "f32")),
}
"""These are tried in place of an element type. For any other, f32 is."""


def root_causes(
    blockers: Sequence[Blocker],
    graph: Graph,
    source: Source,
    options: Options,
    experiments: Experiments,
) -> list[tuple[RootCause, ...]]:
    """Find the root causes of each blocker. `graph` is the import of `source`."""
    progress = options.get("progress", Progress())
    with scratch_folder() as scratch, contextlib.closing(source):
        search = _RootCauseSearch(blockers, graph, source, options, experiments, scratch)
        for attempt in (
            search.try_scalars,
            search.try_dynamic_sizes,
            search.try_dtypes,
            search.try_profiles,
        ):
            try:
                attempt()
            except OutOfTime:
                progress.note(f"{experiments.out_of_budget} while looking for root causes")
                break
            except (MlirInspectError, InvalidIR) as error:
                progress.note(f"a possible root cause could not be tried: {error}")
    return [tuple(each) for each in search.found]


class _Removal(NamedTuple, Generic[Item]):
    items: tuple[Item, ...]
    """These were removed: what was chosen, and whatever is tied to that."""
    changed: Changed
    effect: Effect


class _RootCauseSearch:
    def __init__(
        self,
        blockers: Sequence[Blocker],
        graph: Graph,
        source: Source,
        options: Options,
        experiments: Experiments,
        scratch: Path,
    ) -> None:
        self._blockers = blockers
        self._graph = graph
        self._source = source
        self._options = options
        self._progress = options.get("progress", Progress())
        self._experiments = experiments
        self._trials = RemovalTrials(experiments, blockers, scratch)
        self._inputs = inputs_of(graph, experiments.lowering.origins)
        self._in_ir = InIR(graph, experiments)
        self.found: list[list[RootCause]] = [[] for _ in blockers]

    def try_scalars(self) -> None:
        """Scalars are fixed in the IR, since an export keeps them only in its signature."""
        scalars = [
            each
            for each in self._inputs
            if roles.is_parameter(each.value.type)
            and can_be_constant(each, self._graph)
            and self._reaches_a_blocker(each)
        ]
        needs_integer = any(
            each.value.type == "!torch.int" and self._graph.users(each.value) for each in scalars
        )
        attempts = (
            self._fewest(scalars, [], partial(self._in_ir.with_constants, integer))
            for integer in _INTEGERS[: None if needs_integer else 1]
        )
        for removed, changed, effect in next(filter(None, attempts), ()):
            names = self._names(removed)
            self._claim("scalar", names, wording.scalars(names), changed.how, effect)

    def try_dynamic_sizes(self) -> None:
        groups = [
            i.dynamic_axes for i in self._inputs if i.dynamic_axes and self._reaches_a_blocker(i)
        ]
        if not (axes := [axis for group in groups for axis in group]):
            return
        self._progress.status("looking for a root cause: lowering with static sizes")
        results = self._fewest(
            axes, groups, self._editor.with_static, lambda changed: tuple(self._sizes(changed))
        )
        for fixed, changed, effect in results:
            names = self._names(each.input for each in fixed)
            finding = wording.dynamic(zip(names, (each.dimension for each in fixed), strict=True))
            removal = changed.how or wording.sizes(self._sizes(changed).values())
            flags = self._flags_to_serve(self._sizes(changed))
            self._claim("dynamic", names, finding, removal, effect, flags)

    def _flags_to_serve(self, sizes: Mapping[Axis, int]) -> tuple[str, ...]:
        """`--sizes` takes one dimension. The last is the likeliest to be a length."""
        if not sizes:
            return ()
        *_, last = sorted(sizes, key=lambda each: (each.dimension, -each.input.place))
        if isinstance(self._editor, InIR):
            # IR does not say which dimensions are equal. Those at one axis mostly are.
            needs_more = any(each.dimension != last.dimension for each in sizes)
            setting = f"arg{last.input.place}:{last.dimension}={sizes[last]}"
            return "--sizes", setting, *("--allow", "static") * needs_more
        known = self._editor.dimensions.items()
        name, tied = next(
            ((name, axes) for name, axes in known if (last.input.place, last.dimension) in axes),
            (f"{last.input.name}:{last.dimension}", ()),
        )
        others = (each for each in sizes if (each.input.place, each.dimension) not in tied)
        needs_more = any(tied or sizes[each] != sizes[last] for each in others)
        return "--sizes", f"{name}={sizes[last]}", *("--allow", "static") * needs_more

    def try_dtypes(self) -> None:
        for old in dict.fromkeys(filter(None, (each.element for each in self._inputs))):
            alike = [each for each in self._inputs if each.element == old]
            # Floats meet each other and the weights in ops that take only one type.
            weights = old.startswith(("f", "bf"))
            for new in _OTHER_ELEMENTS.get(old, ("f32",)):
                reaching = [i for i in alike if self._reaches_a_blocker(i, same_dtype=True)]
                if not reaching:
                    break
                self._progress.status(f"looking for a root cause: lowering with {new} for {old}")
                inputs = alike if weights else reaching
                if changed := self._editor.with_dtype(inputs, new, weights=weights):
                    names = self._names(inputs)
                    words = wording.dtype(names, old, new, weights=weights)
                    self._claim("dtype", names, *words, self._trials.effect_of(changed))

    def try_profiles(self) -> None:
        for lacking in dict.fromkeys(filter(None, (each.lacking for each in self._blockers))):
            self._progress.status(f"looking for a root cause: lowering with {joined(lacking)}")
            effect = self._trials.effect_of_features(lacking, self._graph.module)
            self._claim("profile", (), *wording.features(lacking), effect)

    def _fewest(
        self,
        items: Sequence[Item],
        groups: Iterable[Sequence[Item]],
        remove: Callable[[Iterable[Sequence[Item]]], Iterator[Changed | None]],
        removed_in: Callable[[Changed], tuple[Item, ...]] | None = None,
    ) -> list[_Removal[Item]]:
        """Remove items alone, then in groups, until that does all that removing everything does.

        The first item comes before everything, which it may turn out to be tied to.
        """
        everything, singles = tuple(items), [(each,) for each in items]
        plan = dict.fromkeys([*singles[:1], everything, *singles, *map(tuple, groups)])
        results: list[_Removal[Item]] = []
        asked: list[tuple[Item, ...]] = []
        tied: list[set[Item]] = []

        def choices() -> Iterator[tuple[Item, ...]]:
            for choice in list(plan)[:_MOST_CHOICES]:
                if choice and not any(set(choice) <= each for each in tied):
                    asked.append(choice)
                    yield choice

        for number, changed in enumerate(remove(choices())):
            if not changed:
                continue
            removed = removed_in(changed) if removed_in else asked[number]
            tied += [set(removed)] if len(asked[number]) == 1 else []
            results.append(_Removal(removed, changed, self._trials.effect_of(changed)))
            whole = next((each for each in results if set(each.items) >= set(items)), None)
            is_enough = results[-1].effect.lowers and results[-1] is not whole
            if is_enough or (whole and whole not in _needed(results)):
                break
        return _needed(results)

    def _claim(
        self,
        kind: str,
        names: Sequence[str],
        finding: str,
        removal: str,
        effect: Effect,
        fix_flags: tuple[str, ...] = (),
    ) -> None:
        inputs = tuple(dict.fromkeys(names))
        cause = RootCause(kind, inputs, finding, removal, effect.lowers, fix_flags)
        for index in effect.gone:
            self.found[index].append(cause)

    def _reaches_a_blocker(self, start: Input, *, same_dtype: bool = False) -> bool:
        unexplained = (b for b, found in zip(self._blockers, self.found, strict=True) if not found)
        wanted = {origin.id for blocker in unexplained for origin in blocker.origins}
        ops = dependents(self._graph, start, same_dtype=same_dtype)
        return any(not wanted.isdisjoint(op.origins) for op in ops)

    def _sizes(self, changed: Changed) -> dict[Axis, int]:
        """List the sizes of the dynamic axes that are static in the changed source."""
        axes = (axis for each in self._inputs for axis in each.dynamic_axes)
        inputs = inputs_of(Graph(changed.module), changed.origins)
        tensors = {axis: inputs[axis.input.place].tensor for axis in axes}
        sizes = {axis: tensor.shape[axis.dimension] for axis, tensor in tensors.items() if tensor}
        return {axis: size for axis, size in sizes.items() if size is not None}

    def _names(self, inputs: Iterable[Input]) -> list[str]:
        if isinstance(self._source, OnnxFile) and isinstance(self._editor, InOnnx):
            return [self._editor.names[each.place] for each in inputs]
        return [each.name for each in inputs]

    @cached_property
    def _editor(self) -> InIR | InModel | InOnnx:
        source, tools = self._source, (self._experiments, self._trials)
        if isinstance(source, OnnxFile):
            return InOnnx(source, OnnxOptions.pick(self._options), *tools)
        return InModel.of(source, self._inputs, *tools) or self._in_ir


def _needed(results: Sequence[_Removal[Item]]) -> list[_Removal[Item]]:
    """Keep the removals that do something which no smaller one does."""
    needed: list[_Removal[Item]] = []
    for result in sorted(results, key=lambda each: len(each.items)):
        known = {index for each in needed for index in each.effect.gone}
        first_to_lower = result.effect.lowers and not any(each.effect.lowers for each in needed)
        if result.effect.gone - known or (first_to_lower and result.effect.gone):
            needed.append(result)
    return needed
