"""The models of a sweep: what each is called, and whether it is worth starting on."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mlirinspect.errors import InputError
from mlirinspect.records.check_request import CheckRequest
from mlirinspect.records.options import (
    SOURCE_OPTIONS,
    ImportOptions,
    ModelOptions,
    OnnxOptions,
    Options,
    given,
)
from mlirinspect.records.origin import public_path
from mlirinspect.records.pipeline import load_pipeline
from mlirinspect.run.files import folder_name
from mlirinspect.sources import resolve

_PYTHON_SOURCE = re.compile(r"(.*\.py):(\w+)")
_OF_A_SOURCE = (*SOURCE_OPTIONS, ImportOptions)


@dataclass(frozen=True)
class SweptModel:
    """A source, with the pipelines that it goes through."""

    source: str
    name: str = ""
    pipelines: tuple[str | None, ...] = (None,)
    """None leaves the choice to `lower`."""
    options: Options = field(default_factory=lambda: Options())
    files: tuple[Path, ...] = ()
    """The source reads these files, where that cannot be told from the source itself."""
    is_checked: bool | None = None
    """Its values are compared too. None leaves that to the sweep."""
    comparison: Mapping[str, Any] = field(default_factory=dict)
    """These are its arguments of `check`, such as `rtol` and `inputs`."""

    @property
    def path(self) -> Path | None:
        if self.source.startswith("hf:"):
            return None
        python = _PYTHON_SOURCE.fullmatch(self.source)
        return Path(python[1] if python else self.source)

    @property
    def function(self) -> str:
        """Return the end of `model.py:function`, with its colon."""
        python = _PYTHON_SOURCE.fullmatch(self.source)
        return f":{python[2]}" if python else ""

    @property
    def description(self) -> str:
        return public_path(str(self.path)) + self.function if self.path else self.source

    @property
    def workarounds(self) -> Path | None:
        return Path(script) if (script := self.options.get("workarounds")) else None

    @property
    def inputs(self) -> Path | None:
        return Path(file) if self.is_checked and (file := self.comparison.get("inputs")) else None

    def moved(self, move: Callable[[Path], Path]) -> "SweptModel":
        """Name the source, and the files that its options name, by other paths."""
        model = replace(self, source=f"{move(self.path)}{self.function}") if self.path else self
        if script := self.workarounds:
            model = replace(model, options=model.options | {"workarounds": str(move(script))})
        if inputs := self.comparison.get("inputs"):
            model = replace(
                model, comparison={**self.comparison, "inputs": str(move(Path(inputs)))}
            )
        return model

    def with_comparison(self, check: bool, shared: Mapping[str, Any]) -> "SweptModel":
        """Put the sweep's arguments of `check` over the model's own. A model may opt out."""
        is_checked = check if self.is_checked is None else self.is_checked
        comparison = {**self.comparison, **shared} if is_checked else {}
        return replace(self, is_checked=is_checked, comparison=comparison)

    def with_options(self, shared: Options) -> "SweptModel":
        """Put options over the model's own. Those for another kind of source are left out."""
        chosen: Any = without_source_options(shared)
        if not self.path or (self.path / "config.json").is_file():
            chosen |= ModelOptions.chosen_in(given(shared)) | ImportOptions.chosen_in(given(shared))
        elif self.path.suffix.lower() in (".py", ".pt2"):
            chosen |= ImportOptions.chosen_in(given(shared))
        elif self.path.suffix.lower() == ".onnx":
            chosen |= OnnxOptions.chosen_in(given(shared))
        return replace(self, options=self.options | chosen)

    def check(self) -> None:
        """Refuse what is plainly wrong now, and not hours into the sweep."""
        if self.source == "-":
            raise InputError("a sweep cannot read standard input", "Save the IR as a file.")
        # To resolve a file is to read it, which is left to its run.
        has_source_options = any(group.chosen_in(self.options) for group in _OF_A_SOURCE)
        if has_source_options or not (self.path and self.path.is_file()):
            resolve(self.source, None, self.options)
        CheckRequest.of(
            **{name: each for name, each in self.comparison.items() if name != "inputs"}
        )
        if self.is_checked and self.options.get("no_weights"):
            hint = "Use random_weights instead, or give it `check = false` in a manifest."
            raise InputError(f"{self.name} has no weights, so its values cannot be checked", hint)
        for file in (*self.files, *filter(None, [self.inputs])):
            if not file.exists():
                raise InputError(f"{file} does not exist", f"It is among the files of {self.name}.")
        pipelines = [load_pipeline(each) for each in self.pipelines if each]
        if twice := _repeated(each.name for each in pipelines):
            raise InputError(f"two pipelines of {self.name} are named '{twice}'", "Keep one.")
        for pipeline in pipelines:
            for stage in filter(None, (self.options.get("from_"), self.options.get("to"))):
                pipeline.position(stage)


def without_source_options(options: Options) -> Options:
    dropped = {name for group in _OF_A_SOURCE for name in group.chosen_in(options)}
    kept: Any = {name: value for name, value in options.items() if name not in dropped}
    return given(kept)


def named(models: Sequence[SweptModel]) -> list[SweptModel]:
    """Give each model its shortest name that no other has: `model`, or else `bert-model`."""
    choices = [[each.name] if each.name else _names_for(each) for each in models]
    wanted = Counter(name.casefold() for names in choices for name in set(names))
    picked = [
        next((name for name in names if wanted[name.casefold()] == 1), names[-1])
        for names in choices
    ]
    if twice := _repeated(picked):
        hint = "List each source once, or give each a `name` of its own in a manifest."
        raise InputError(f"two models are named '{twice}'", hint)
    return [replace(model, name=name) for model, name in zip(models, picked, strict=True)]


def _names_for(model: SweptModel) -> list[str]:
    if model.path:
        path = model.path.absolute()
        parts = [*path.parent.parts[1:], path.name if path.is_dir() else path.stem]
    else:
        parts = model.source.removeprefix("hf:").split("/")
    names = ["-".join(parts[-length:]) for length in range(1, len(parts) + 1)]
    if model.path:
        names.insert(1, model.path.name)
    return [folder_name(name + model.function) for name in names]


def _repeated(names: Iterable[str]) -> str | None:
    """Find the names that occur twice, ignoring case as some file systems do."""
    seen = set()
    for name in names:
        if name.casefold() in seen:
            return name
        seen.add(name.casefold())
    return None
