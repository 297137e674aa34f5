"""Lowers a changed source, and tells which of the original's blockers are gone."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mlirinspect.diagnose.case import same_failure
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.pin.search import pin
from mlirinspect.ir.model import Module
from mlirinspect.ir.printer import print_generic
from mlirinspect.postconditions import run_checked
from mlirinspect.progress import Progress
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.failure import Failure
from mlirinspect.records.origin import Origin
from mlirinspect.records.pipeline.target import with_features

# The later stages were never timed, and a new import has weights to fold.
_PATIENCE = 10


@dataclass(frozen=True)
class Changed:
    """This is the source without one of its properties."""

    module: Module
    origins: tuple[Origin, ...]
    file: Path | None = None
    """If the source was imported anew, this file has the module with its weights."""
    control: Module | None = None
    """If types were inferred anew, this is the unchanged source after the same treatment."""
    how: str = ""
    """This says what was changed, where the types of the inputs do not tell."""


@dataclass(frozen=True)
class Effect:
    gone: frozenset[int] = frozenset()
    """The original's blockers at these indices no longer occur."""
    lowers: bool = False


class RemovalTrials:
    def __init__(
        self, experiments: Experiments, blockers: Sequence[Blocker], scratch: Path
    ) -> None:
        self._experiments = experiments
        self._blockers = blockers
        self._files = (scratch / f"trial-{number}" for number in itertools.count())
        self._controls: dict[Module, Effect] = {}

    def new_file(self) -> Path:
        return next(self._files)

    def effect_of(self, changed: Changed) -> Effect:
        effect = self._lower(changed)
        if not (effect.gone and (control := changed.control)):
            return effect
        if control not in self._controls:
            self._controls[control] = self._lower(Changed(control, changed.origins))
        return replace(effect, gone=effect.gone - self._controls[control].gone)

    def effect_of_features(self, features: Sequence[str], source: Module) -> Effect:
        """Lower the source as it is, for a target that has these profiles or extensions too."""
        experiments, original = self._experiments, self._experiments.lowering
        manifest = replace(original.manifest, plan=with_features(experiments.plan, features))
        lowering = replace(original, manifest=manifest)
        with (
            experiments.borrow() as toolchain,
            Experiments(lowering, toolchain, 1, experiments.budget) as own,
        ):
            trials = RemovalTrials(own, self._blockers, self.new_file().parent)
            return trials.effect_of(Changed(source, original.origins))

    def _lower(self, changed: Changed) -> Effect:
        experiments, blockers = self._experiments, self._blockers
        text, file = print_generic(changed.module, locations=True), changed.file or self.new_file()
        if not changed.file:
            file.write_text(text, "utf-8")
        hung = any(each.kind.is_runaway for each in blockers)
        limits = experiments.limits_for(text, 1 if hung else _PATIENCE)
        with experiments.borrow() as toolchain:
            failure = run_checked(toolchain, file, experiments.plan.passes, limits).failure
        if not failure:
            return Effect(frozenset(range(len(blockers))), lowers=True)
        # The failure alone often shows that nothing can be claimed, which saves the pinning.
        if not self._gone([each for each in blockers if same_failure(failure, each.failure)]):
            return Effect()
        left = self._blockers_of(file, changed.origins, failure)
        return Effect(self._gone(left)) if left else Effect()

    def _gone(self, left: Sequence[Blocker]) -> frozenset[int]:
        survives = (any(_is_same(old, new) for new in left) for old in self._blockers)
        return frozenset(index for index, stays in enumerate(survives) if not stays)

    def _blockers_of(
        self, file: Path, origins: tuple[Origin, ...], failure: Failure
    ) -> list[Blocker]:
        """Return none unless the list is whole: a blocker that was not reached may be there."""
        experiments, original = self._experiments, self._experiments.lowering
        manifest = replace(original.manifest, failure=failure)
        lowering = replace(original, manifest=manifest, source_file=file, origins=origins)
        with (
            experiments.borrow() as toolchain,
            Experiments(lowering, toolchain, 1, experiments.budget) as own,
        ):
            pinning = pin(own, Progress())
        return [] if pinning.untried else [each.blocker for each in pinning.pinned]


def _is_same(old: Blocker, new: Blocker) -> bool:
    """An op that now fails in another way is the same blocker. A new export has new op numbers."""
    places = (
        {(each.title, each.file, each.line, each.module) for each in blocker.places}
        for blocker in (old, new)
    )
    return old.cause == new.cause or bool(set.intersection(*places))
