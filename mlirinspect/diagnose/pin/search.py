"""Lists every blocker of a lowering.

Each stage runs on the whole module. When it fails, the ops at fault are located and removed, and
it runs again; when it passes, its real output goes on to the next stage. So an op is reported only
for a failure that happened in place, and never just because it was cut out of its context.

Take `neg(roll(x))` on integers, through TOSA. The `tosa` stage fails, and of its ops only the
slices that `roll` became fail in that way when each is cut out alone. They are the first blocker.
With an argument in their place the stage passes, and its output fails in the `linalg` stage, where
the same steps find `tosa.negate`. The compiler itself would never have got that far.

The phases of a driver such as `iree-compile` count as one stage here. Their IR is not cut, since a
dispatch is of no use without the code that calls it, so ops are removed from what enters the first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import starmap

from mlirinspect.diagnose.case import Case, same_failure, same_failure_ignoring_glue
from mlirinspect.diagnose.engine import OutOfTime
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.pin.culprit import at_failing_pass, in_source, ops_of
from mlirinspect.diagnose.pin.impossible import failure_of_maker, flaws_of_culprits
from mlirinspect.diagnose.pin.locate import Located, Locator, Site
from mlirinspect.diagnose.pin.places import Places, at_maker, merged, without_places
from mlirinspect.diagnose.pin.sections import in_sections
from mlirinspect.diagnose.pin.stand_ins import StandIns
from mlirinspect.ir.edits import cut, without
from mlirinspect.ir.functions import with_empty_body
from mlirinspect.ir.generic import TooDeep, UnreadableIR
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module, Op
from mlirinspect.ir.weights.masking import masked_message
from mlirinspect.postconditions import run_checked
from mlirinspect.progress import Progress
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.failure import Failure
from mlirinspect.records.origin import ids_in
from mlirinspect.records.pipeline import Pass, Stage
from mlirinspect.records.pipeline.passes import OWN_PASSES
from mlirinspect.toolchain import Form, InvalidIR

_MOST_BYTES_WITH_WEIGHTS = 32 << 20
_TRIES_FOR_FLAKINESS = 2


@dataclass(frozen=True)
class Pinned:
    blocker: Blocker
    case: Case
    """The case has the failing pass, and the IR that enters it."""
    source_case: Case | None = None
    """The source case has the ops of step 0 that lead to the failure."""
    stage_input: Module | None = None
    """This module has the ops that fail, as they enter their stage."""


@dataclass
class Pinning:
    pinned: list[Pinned] = field(default_factory=list)
    source: Graph | None = None
    flaky: bool = False
    needs_weights: bool = False
    """The failure repeats on the stored source, but not on what the search began with."""
    untried: list[str] = field(default_factory=list)


Edit = Callable[[Module], Module]


def pin(
    experiments: Experiments,
    progress: Progress,
    edit: Edit = lambda same: same,
    *,
    only_first: bool = False,
) -> Pinning:
    """The lowering must have failed. The search begins with what `edit` makes of its source."""
    search = _BlockerSearch(experiments, progress, edit, only_first)
    try:
        search.go()
        search.blame_makers()
    except OutOfTime:
        search.give_up(f"{experiments.out_of_budget}; raise it with --budget")
    except InvalidIR as invalid:
        search.give_up(f"the toolchain no longer reads the source: {invalid.error.message}")
    except TooDeep as error:
        search.give_up(error.message)
    except UnreadableIR as error:
        search.give_up(f"the toolchain's generic form cannot be read: {error}")
    return search.result


def _with_phases_joined(stages: Sequence[Stage]) -> list[list[Stage]]:
    joined: list[list[Stage]] = []
    for stage in stages:
        if joined and stage.has_phases and joined[-1][-1].has_phases:
            joined[-1].append(stage)
        else:
            joined.append([stage])
    return joined


class _BlockerSearch:
    def __init__(
        self, experiments: Experiments, progress: Progress, edit: Edit, only_first: bool
    ) -> None:
        self._edit = edit
        self._only_first = only_first
        self._lowering = experiments.lowering
        assert self._lowering.failure
        self._failure = self._lowering.failure
        self._experiments = experiments
        self._progress = progress
        self._plan = experiments.plan
        self._stages_left = _with_phases_joined(self._plan.stages)
        self._stand_ins = StandIns()
        self._emptied: set[int] = set()
        """A blocker was removed from the regions of the ops with these origins."""
        self._found: list[Pinned] = []
        """Every finding is listed here, before those of one cause are merged."""
        self.result = Pinning()

    def go(self) -> None:
        if self._failure.stage not in self._plan.stage_names:
            self.result.untried.append("a failure past the LLVM dialect cannot be pinned to an op")
            return
        self._progress.status("repeating the failure")
        module = self._first_module()
        while module and self._stages_left:
            passes = self._passes_of(*self._stages_left[0])
            # Nothing needs the last stage's output, so the whole is run only if a section fails.
            is_last = len(self._stages_left) == 1 and self.result.pinned
            if is_last and self._experiments.lowers(in_sections(module), passes):
                return
            module = self._clear(module, passes)
            if not module:
                return
            if len(self._stages_left) > 1:
                lowered = self._experiments.lower(module, passes)
                if not lowered:
                    self.give_up("the stage failed when it was run again")
                module = lowered and self._stand_ins.narrow(lowered)
            del self._stages_left[0]

    def blame_makers(self) -> None:
        """Where a pass made an impossible op of an imported one, that is its only blocker."""
        made = [
            each
            for each in self._found
            if each.blocker.origins and each.blocker.origins[0].op != each.blocker.op
        ]
        flaws = flaws_of_culprits([each.case for each in made], self._experiments)
        flawed = [(each, flaw) for each, flaw in zip(made, flaws, strict=True) if flaw]
        makers = list(filter(None, starmap(self._at_maker, flawed)))
        if not makers:
            return
        spoilt = {place for each in makers for place in each.blocker.places}
        self.result.pinned = []
        for each in self._found:
            # A maker takes the rank of the first blocker that it stands in for.
            for maker in [m for m in makers if {*m.blocker.places} & {*each.blocker.places}]:
                makers.remove(maker)
                self._merge(maker)
            if blocker := without_places(each.blocker, spoilt):
                self._merge(replace(each, blocker=blocker))

    def _at_maker(self, pinned: Pinned, flaw: str) -> Pinned | None:
        assert self.result.source
        blocker, source = pinned.blocker, self.result.source
        ops, passes = (
            ops_of(source, [blocker.origins[0].id]),
            self._passes_through(blocker.failure.stage),
        )
        imported = cut(source, ops)
        outcome = self._experiments.run(imported, passes)
        if not (ops and outcome and outcome.failure):
            return None
        case = Case(imported, passes[: outcome.completed + 1], outcome.failure, ops[-1].id)
        failure = failure_of_maker(blocker.op, flaw, case, self._experiments)
        return Pinned(at_maker(blocker, case, failure), case) if failure else None

    def give_up(self, why: str) -> None:
        stages = ", ".join(
            f"{first.name} to {rest[-1].name}" if rest else first.name
            for first, *rest in self._stages_left
        )
        self.result.untried.append(f"there may be more blockers in {stages}: {why}")

    def _passes_of(self, *stages: Stage) -> tuple[Pass, ...]:
        return replace(self._plan, stages=stages).passes

    def _first_module(self) -> Module | None:
        """Return the input of the stage that failed, if the failure repeats on it."""
        failure = self._failure
        earlier: list[Stage] = []
        while all(each.name != failure.stage for each in self._stages_left[0]):
            earlier += self._stages_left.pop(0)
        small = self._lowering.source_file.stat().st_size <= _MOST_BYTES_WITH_WEIGHTS
        for form in (Form.GENERIC, Form.GENERIC_WITH_WEIGHTS)[: 1 + small]:
            self.result.source = Graph(self._edit(self._experiments.source(form=form).module))
            module = self._experiments.lower(self.result.source.module, self._passes_of(*earlier))
            passes = self._passes_of(*self._stages_left[0])
            outcome = module and self._experiments.run_patiently(module, passes)
            if outcome and same_failure_ignoring_glue(outcome.failure, failure):
                return module
        self.result.flaky = not all(self._repeats(failure) for _ in range(_TRIES_FOR_FLAKINESS))
        self.result.needs_weights = not self.result.flaky
        why = (
            "did not repeat"
            if self.result.flaky
            else "needs the weights or the earlier passes' state"
        )
        if failure.pass_name in OWN_PASSES:
            self._blame_location(failure)
        self.give_up(f"the failure {why}")
        return None

    def _blame_location(self, failure: Failure) -> None:
        """Take our own pass at its word: it may have read a weight that experiments lack."""
        assert self.result.source
        for op in ops_of(self.result.source, ids_in(failure.location))[-1:]:
            passes = self._passes_through(failure.stage)
            case = Case(cut(self.result.source, [op]), passes, failure, op.id)
            self._add(Pinned(self._places.blocker(case, [[op]], None), case))

    def _repeats(self, failure: Failure) -> bool:
        with self._experiments.borrow() as toolchain:
            outcome = run_checked(
                toolchain,
                self._lowering.source_file,
                self._passes_through(failure.stage),
                self._experiments.limits,
                fresh=True,
            )
        return same_failure(outcome.failure, failure)

    def _clear(self, module: Module, all_passes: tuple[Pass, ...]) -> Module | None:
        """Remove blockers until the stage passes. None if the search cannot go on."""
        locator_for = cache(partial(Locator, self._experiments))
        while (outcome := self._experiments.run_patiently(module, all_passes)) and (
            failure := outcome.failure
        ):
            # The phases after the one that failed would only take time.
            last = all_passes[outcome.completed]
            passes = all_passes[: outcome.completed + 1] if last.phase else all_passes
            locator = locator_for(passes)
            found = len(self.result.pinned)
            self._progress.status(f"pinning in {failure.pass_name}, {found} found so far")
            graph = Graph(module)
            signatures = module.with_symbols(map(with_empty_body, graph.functions))
            if not same_failure_ignoring_glue(
                self._experiments.failure(signatures, passes), failure
            ):
                located = locator.locate(graph, failure, connected=bool(self.result.pinned))
            elif (module := self._stand_ins.narrow(module)) is graph.module:
                located = []
            else:
                continue
            if not located:
                self._blame_the_whole(graph, passes, failure)
                return None
            for each in located:
                self._record(graph, each, passes, failure)
                if self._only_first and self.result.pinned:
                    self.give_up("the source needs other options first; `pin` lists them anyway")
                    return None
            culprits = [op for each in located for op in each.site.ops]
            around = (outer for op in culprits for outer in graph.enclosing(op))
            self._emptied.update(i for op in around if graph.function_of(op) for i in op.origins)
            module = without(graph, culprits)
            self._stand_ins.note(graph, module)
        if not outcome:
            self.give_up("the module is not valid with the blockers removed")
        return module if outcome else None

    def _blame_the_whole(self, graph: Graph, passes: Sequence[Pass], failure: Failure) -> None:
        """No op is at fault by itself: a signature is, or the control flow, or the sheer size."""
        if self.result.pinned:
            # Removing blockers changes signatures, so this may be of our own making.
            said = masked_message(failure.brief)
            self.give_up(f'with the blockers removed, no op explains "{said}"')
            return
        slow = failure.kind.is_runaway
        case = None if slow else at_failing_pass(graph.module, passes, self._experiments)
        if case:
            group = [*(op for op in case.graph.work if op is not case.culprit), case.culprit]
            if passes[-1].phase and not case.graph.work:
                group = self._first_with_the_signature(graph, passes, failure) or group
            self._add(Pinned(self._places.blocker(case, [group], None), case))
        hint = "; the pass may just need a higher limit" if slow else ""
        self.give_up(f"no op can be removed to get past {failure.pass_name}{hint}")

    def _first_with_the_signature(
        self, graph: Graph, passes: Sequence[Pass], failure: Failure
    ) -> list[Op]:
        """A function has no line of Python, but an op that takes the type at fault has one."""
        takers = (op for op in graph.work if not all(map(graph.producer, graph.inputs(op))))
        failures = ((op, self._experiments.failure(cut(graph, [op]), passes)) for op in takers)
        return next(([op] for op, each in failures if same_failure(each, failure)), [])

    def _record(
        self, graph: Graph, located: Located, passes: Sequence[Pass], failure: Failure
    ) -> None:
        site = located.site
        # The first blocker's repro should give the very message that the user saw.
        exact = self.result.pinned or same_failure(
            self._experiments.failure(site.module, passes), failure
        )
        stage_input = site.module if exact else located.in_place
        case = at_failing_pass(stage_input, passes, self._experiments)
        if not case:
            return
        fed_by = self._stand_ins.feeding(graph, site.places[0])
        source_case = self._in_source(site, case)
        if self.result.pinned and self._is_of_our_making(site, case, source_case):
            return
        blocker = self._places.blocker(case, site.places, source_case)
        self._add(Pinned(replace(blocker, fed_by=fed_by), case, source_case, stage_input))

    def _is_of_our_making(self, site: Site, case: Case, source_case: Case | None) -> bool:
        """Tell whether the blocker exists only because an earlier one was removed."""
        if source_case:
            return False
        # A branch that has lost its op can fold, as `prim.If` does into `arith.select`.
        has_folded = not case.culprit.regions and not self._emptied.isdisjoint(site.origins)
        return has_folded or self._lowers_as_imported(site, case)

    @cached_property
    def _places(self) -> Places:
        assert self.result.source
        return Places(self.result.source, self._lowering.origins)

    def _in_source(self, site: Site, case: Case) -> Case | None:
        assert self.result.source
        blocked = {origin.id for each in self.result.pinned for origin in each.blocker.origins}
        passes = self._passes_through(case.failure.stage)
        return in_source(
            self.result.source, site.origins, passes, case.failure, blocked, self._experiments
        )

    def _lowers_as_imported(self, site: Site, case: Case) -> bool:
        assert self.result.source
        ops = ops_of(self.result.source, site.origins)
        passes = self._passes_through(case.failure.stage)
        return bool(ops) and self._experiments.lowers(cut(self.result.source, ops), passes)

    def _passes_through(self, stage: str) -> tuple[Pass, ...]:
        return self._passes_of(*self._plan.stages[: self._plan.position(stage)])

    def _add(self, new: Pinned) -> None:
        self._found.append(new)
        self._merge(new)
        # What an ONNX node became may yet give way to the pass that converted the node.
        is_final = not any(each.operator for each in new.blocker.places) or (
            new.blocker.op == "torch.operator"
        )
        if len(self._found) == 1 and is_final:
            self._progress.culprit(new.blocker)

    def _merge(self, new: Pinned) -> None:
        pinned = self.result.pinned
        for index, old in enumerate(pinned):
            if old.blocker.cause == new.blocker.cause:
                pinned[index] = replace(old, blocker=merged(old.blocker, new.blocker))
                return
        pinned.append(new)
