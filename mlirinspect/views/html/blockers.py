"""What the page shows of a blocker beyond its record: source lines, places and files."""

import base64
import textwrap
from collections import Counter
from dataclasses import dataclass
from pathlib import PurePosixPath

from mlirinspect.errors import InputError
from mlirinspect.ir.weights import elide_weights
from mlirinspect.records.blocker import Blocker, ReproFile
from mlirinspect.records.origin import Frame, Origin
from mlirinspect.run import Run
from mlirinspect.run.merging import digest_of
from mlirinspect.views.html.privacy import Censor

_CONTEXT_LINES = 2
_LARGEST_FILE = 200_000
_LANGUAGES = {".mlir": "mlir", ".py": "python", ".ll": "llvm"}


@dataclass(frozen=True)
class Place:
    """The origins of a blocker that are the same op on the same line."""

    origin: Origin
    ids: tuple[int, ...]
    layers: tuple[str, ...]


@dataclass(frozen=True)
class FileView:
    file: ReproFile
    text: str | None
    """None for what stays in the run: arrays, and private, large or lost files."""

    @property
    def name(self) -> str:
        return PurePosixPath(self.file.path).name

    @property
    def language(self) -> str:
        return _LANGUAGES.get(PurePosixPath(self.name).suffix, "text")

    @property
    def url(self) -> str:
        data = base64.b64encode((self.text or "").encode()).decode()
        return f"data:application/octet-stream;base64,{data}"


class BlockerDetails:
    def __init__(self, run: Run, censor: Censor) -> None:
        self._run = run
        self._censor = censor

    def excerpt(self, frame: Frame | Origin) -> list[tuple[int, str]]:
        """The numbered lines around a line of source, as far as they are known and wanted."""
        if not (self._run.shows_source and frame.file and frame.line):
            return []
        lines = self._run.provenance.files.get(frame.file, "").split("\n")
        if not any(lines) or frame.line > len(lines):
            return [(frame.line, frame.source)] if frame.source else []
        first = max(frame.line - _CONTEXT_LINES, 1)
        text = textwrap.dedent("\n".join(lines[first - 1 : frame.line + _CONTEXT_LINES]))
        return list(enumerate(text.rstrip().split("\n"), first))

    @staticmethod
    def callers(origin: Origin) -> list[Frame]:
        """Without the decorators that stand between most frames of a library's model."""
        seen = Counter(origin.callers)
        return [
            frame for frame in origin.callers if seen[frame] == 1 and "*args" not in frame.source
        ]

    @staticmethod
    def places(blocker: Blocker) -> list[Place]:
        groups: dict[tuple[str, str], list[Origin]] = {}
        for origin in blocker.origins:
            groups.setdefault((origin.title, origin.position), []).append(origin)
        return [
            Place(
                origins[0],
                tuple(origin.id for origin in origins),
                tuple(dict.fromkeys(origin.module for origin in origins if origin.module)),
            )
            for origins in groups.values()
        ]

    def files(self, blocker: Blocker) -> list[FileView]:
        return [FileView(file, self._text_of(file)) for file in blocker.files]

    def _text_of(self, file: ReproFile) -> str | None:
        if file.private or file.role in ("inputs", "expected"):
            return None
        try:
            data = self._run.read(file.path)
        except InputError:
            return None
        text = data.decode(errors="replace")
        # Only what the store wrote is known to be stripped: not an edited file, nor an older run's.
        is_safe = file.digest == digest_of(data) or (
            elide_weights(text) == text and '"0x' not in text
        )
        return self._censor(text) if is_safe and len(data) <= _LARGEST_FILE else None
