"""Runs passes on variants of a lowering's IR, and remembers how each experiment ended."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace

from mlirinspect.diagnose.case import same_failure
from mlirinspect.diagnose.engine import Engine, OutOfTime
from mlirinspect.ir.generic import parse_generic
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module
from mlirinspect.ir.printer import print_generic
from mlirinspect.postconditions import run_checked
from mlirinspect.process import Limits
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.pipeline import Pass, Pipeline
from mlirinspect.run.lowering import Lowering
from mlirinspect.toolchain import Form, InvalidIR, Outcome, Toolchain
from mlirinspect.toolchain.listening.trace import PassTrace

_LEAST_SECONDS_PER_OP = 1e-4
_HEALTHY_TIMES = 30
"""A pass that takes this many times as long as the slowest healthy one is taken to hang."""
_FEW_OPS = 500
_CHARACTERS_PER_OP = 100
_MARGIN = 3
"""Any experiment gets this many times what a pass was seen to need, were it only to fail."""
_PATIENCE_WHEN_FRESH = 2
_PATIENCE_WHEN_LISTENING = 10
_PATIENCE_WITH_A_NEW_HANG = 10


class Experiments(Engine):
    """An experiment depends on its IR and passes alone, so any job count gives one result."""

    def __init__(
        self,
        lowering: Lowering,
        toolchain: Toolchain,
        jobs: int | None = None,
        budget: float | None = None,
        *,
        listens: bool = True,
    ) -> None:
        plan = lowering.manifest.plan or Pipeline("none", ())
        super().__init__(plan, toolchain, Limits.of(lowering.manifest.options), jobs, budget)
        self.listens = listens
        """Blockers get their reasons only if this is set."""
        self.lowering = lowering
        self._known: dict[tuple[str, tuple[Pass, ...]], Outcome | None] = {}
        # Short runs are mostly fixed costs, which say nothing about the time for an op.
        rates = (
            step.seconds / max(step.ops, _FEW_OPS) for step in lowering.steps if not step.failed
        )
        self._seconds_per_op = max([_LEAST_SECONDS_PER_OP, *rates])
        hung = lowering.failure and lowering.failure.kind.is_runaway
        timed = (s.seconds for s in lowering.steps if (not hung if s.failed else s.ops <= _FEW_OPS))
        self._least_seconds = toolchain.least_seconds + _MARGIN * max(timed, default=0)

    def run(self, ir: Module | str, passes: Sequence[Pass]) -> Outcome | None:
        """Tell how the passes end on this IR, or None if it is not valid."""
        key = _text(ir), tuple(passes)
        if key not in self._known:
            # The search for what fails a phase begins at the failure's location.
            text = _text(ir, locations=True) if passes and passes[-1].phase else key[0]
            self._known[key] = self._ask(text, passes)
        return self._known[key]

    def run_patiently(self, module: Module, passes: Sequence[Pass]) -> Outcome | None:
        """A pass that the lowering never timed gets longer here before it is said to hang."""
        outcome, known = self.run(module, passes), self.lowering.failure
        failure = outcome.failure if outcome else None
        if (
            not failure
            or failure.kind is not Kind.TIMEOUT
            or (known and same_failure(failure, known))
        ):
            return outcome
        text, start = print_generic(module), time.monotonic()
        outcome = self._ask(text, passes, patience=_PATIENCE_WITH_A_NEW_HANG)
        if not (outcome and same_failure(outcome.failure, failure)):
            self._least_seconds += _MARGIN * (time.monotonic() - start)
            self._known.clear()
        self._known[text, tuple(passes)] = outcome
        return outcome

    def failure(self, ir: Module | str, passes: Sequence[Pass]) -> Failure | None:
        outcome = self.run(ir, passes)
        return outcome.failure if outcome else None

    def lowers(self, ir: Module | str, passes: Sequence[Pass]) -> bool:
        outcome = self.run(ir, passes)
        return bool(outcome and not outcome.failure)

    def replay(self, text: str, passes: Sequence[Pass]) -> Outcome | None:
        """Run the passes in a fresh process, and take nothing from the cache."""
        return self._ask(text, passes, fresh=True, patience=_PATIENCE_WHEN_FRESH)

    def source(self, passes: Sequence[Pass] = (), form: Form = Form.GENERIC) -> Graph:
        """Read the lowering's source, after passes that are known to succeed on it."""
        with self.borrow() as toolchain:
            outcome = toolchain.run(self.lowering.source_file, passes, self.limits, form=form)
        return Graph(parse_generic(outcome.ir or ""))

    def lower(self, module: Module, passes: Sequence[Pass]) -> Module | None:
        """Return the IR after the passes, with its origins, or None if they fail."""
        if not passes:
            return module
        outcome = self._ask(print_generic(module, locations=True), passes, form=Form.GENERIC)
        return parse_generic(outcome.ir) if outcome and outcome.ir else None

    def custom_syntax(self, module: Module) -> str | None:
        outcome = self._ask(print_generic(module), (), form=Form.PLAIN)
        return outcome.ir if outcome else None

    def listen(self, module: Module, passes: Sequence[Pass]) -> list[PassTrace]:
        """Trace what the patterns of each pass do. No verdict may rest on it."""
        text = print_generic(module)
        with contextlib.suppress(InvalidIR), self.borrow() as toolchain:
            return toolchain.listen(text, passes, self.limits_for(text, _PATIENCE_WHEN_LISTENING))
        return []

    def limits_for(self, text: str, patience: float = 1) -> Limits:
        healthy = self._seconds_per_op * max(text.count("\n"), len(text) / _CHARACTERS_PER_OP)
        seconds = self._least_seconds + _HEALTHY_TIMES * healthy
        return replace(self.limits, seconds=min(seconds * patience, self.limits.seconds))

    def _ask(
        self,
        text: str,
        passes: Sequence[Pass],
        *,
        form: Form | None = None,
        fresh: bool = False,
        patience: float = 1,
    ) -> Outcome | None:
        limits = self.limits_for(text, patience)
        try:
            with self.borrow() as toolchain:
                outcome = run_checked(toolchain, text, passes, limits, form=form, fresh=fresh)
        except InvalidIR:
            outcome = None
        if self._closed:
            # Closing killed the worker, which is no finding about the IR.
            raise OutOfTime
        return outcome


def _text(ir: Module | str, *, locations: bool = False) -> str:
    return ir if isinstance(ir, str) else print_generic(ir, locations=locations)
