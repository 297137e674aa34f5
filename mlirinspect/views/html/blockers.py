"""What the page shows of a finding beyond its record: source lines, places and files."""

import base64
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from mlirinspect.errors import InputError
from mlirinspect.ir.weights import elide_weights
from mlirinspect.records.blocker import Blocker, ReproFile
from mlirinspect.records.failure import headline
from mlirinspect.records.origin import Frame, Origin
from mlirinspect.records.workaround import Fix, Place
from mlirinspect.run import Run
from mlirinspect.run.merging import digest_of
from mlirinspect.views.facts import reason_lines
from mlirinspect.views.html.privacy import Censor
from mlirinspect.views.import_facts import cause_and_remedy

_CONTEXT_LINES = 2
_LARGEST_FILE = 200_000
_LANGUAGES = {".mlir": "mlir", ".py": "python", ".ll": "llvm"}
_ASPECTS: tuple[Callable[[Blocker], str], ...] = (
    lambda blocker: ", ".join(blocker.conditions),
    lambda blocker: blocker.types,
    lambda blocker: headline(blocker.failure.message),
)


@dataclass(frozen=True)
class FileView:
    file: ReproFile
    text: str | None
    """The text is None for what stays in the run: arrays, and private, large or lost files."""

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

    def excerpt(self, frame: Frame | Origin | Place) -> list[tuple[int, str]]:
        """Number the lines around a line of source, as far as they are known and wanted."""
        if not (self._run.shows_source and frame.file and frame.line):
            return []
        lines = self._run.provenance.files.get(frame.file, "").split("\n")
        if not any(lines) or frame.line > len(lines):
            return [(frame.line, frame.source)] if frame.source else []
        first = max(frame.line - _CONTEXT_LINES, 1)
        text = textwrap.dedent("\n".join(lines[first - 1 : frame.line + _CONTEXT_LINES]))
        return list(enumerate(text.rstrip().split("\n"), first))

    @staticmethod
    def reason(blocker: Blocker) -> str:
        """Give the best reason that is known for a blocker's failure."""
        cause, _ = cause_and_remedy(blocker)
        said = blocker.failure.error_before or blocker.failure.message
        return cause or "; ".join(reason_lines(blocker)) or headline(said)

    def distinction(self, blocker: Blocker) -> str:
        """Say what sets a blocker apart from the others with its op and reason, if it has any."""
        looks = blocker.title, self.reason(blocker)
        twins = [each for each in self._run.blockers if (each.title, self.reason(each)) == looks]
        for aspect in _ASPECTS if twins[1:] else ():
            if aspect(blocker) and list(map(aspect, twins)).count(aspect(blocker)) == 1:
                return aspect(blocker)
        return ""

    def numbers_of(self, op: str) -> str:
        """List the numbers of the blockers of an op, as a link to them has it."""
        numbered = enumerate(self._run.blockers, 1)
        return ",".join(str(number) for number, each in numbered if op in (each.op, each.title))

    @staticmethod
    def distinct_lines(places: Iterable[Origin | Place]) -> list[Origin | Place]:
        """Keep the first place on each line of source."""
        lines: dict[tuple[str, int | None], Origin | Place] = {}
        for place in places:
            if place.file:
                lines.setdefault((place.file, place.line), place)
        return list(lines.values())

    @staticmethod
    def callers(origin: Origin) -> list[Frame]:
        """List the callers, without the decorators between most frames of a library's model."""
        seen = Counter(origin.callers)
        return [
            frame for frame in origin.callers if seen[frame] == 1 and "*args" not in frame.source
        ]

    @staticmethod
    def places_by_line(blocker: Blocker) -> list[list[Origin]]:
        """Group the places that are the same op on the same line."""
        groups: dict[tuple[str, str], list[Origin]] = {}
        for origin in blocker.places:
            groups.setdefault((origin.title, origin.position), []).append(origin)
        return list(groups.values())

    def files(self, blocker: Blocker) -> list[FileView]:
        return [FileView(file, self._text_of(file)) for file in blocker.files]

    def script(self, fix: Fix) -> FileView:
        file = ReproFile("script", fix.script or "", digest=fix.script_digest)
        return FileView(file, self._text_of(file))

    def _text_of(self, file: ReproFile) -> str | None:
        if file.private or file.role in ("inputs", "expected"):
            return None
        try:
            data = self._run.read(file.path)
        except InputError:
            return None
        text = data.decode(errors="replace")
        # A file that was edited since the store wrote it may hold weights.
        is_safe = file.digest == digest_of(data) or (
            elide_weights(text) == text and '"0x' not in text
        )
        is_shown = is_safe and len(data) <= _LARGEST_FILE
        return self._censor.keeping_constants(text) if is_shown else None
