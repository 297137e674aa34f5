"""Asks the compiler's patterns why they declined the ops that `fix` worked around."""

import contextlib
from dataclasses import replace

from mlirinspect.api.lowering import lower_unstored
from mlirinspect.api.planning.plan import Plan
from mlirinspect.diagnose.engine import OutOfTime
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.explain.reasons import with_reasons
from mlirinspect.diagnose.pin.search import pin
from mlirinspect.errors import InputError
from mlirinspect.progress import Progress
from mlirinspect.sources.ir_file import IRFile
from mlirinspect.toolchain import Toolchain
from mlirinspect.views.facts import reason_lines


def why_refused(bytecode: bytes, plan: Plan, toolchain: Toolchain) -> tuple[str, ...]:
    """Word the reasons of the first blocker in a small module. None may be known."""
    quiet = plan.options | {"progress": Progress()}
    trial = replace(plan, source=IRFile("op.mlirbc", bytecode), options=quiet)
    with contextlib.suppress(InputError, OutOfTime), lower_unstored(trial, toolchain) as lowering:
        if lowering.failure:
            with Experiments(lowering, toolchain, jobs=1) as experiments:
                pinning = pin(experiments, Progress(), only_first=True)
                for first in pinning.pinned[:1]:
                    # The search for a workaround has seen the op fail, so it needs no repro.
                    confirmed = replace(first, blocker=replace(first.blocker, confirmed=True))
                    return reason_lines(with_reasons(confirmed, pinning.source, experiments))
    return ()
