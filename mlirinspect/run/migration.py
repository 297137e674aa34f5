"""Lets the runs of earlier releases be read as today's. Only the reader knows of this.

The first release stored less. It has no fingerprint of its compiler, by which its runs are told,
and no checksum of the source or digests of the repros. It let small weights through into snapshots
and messages. And a check stored only what the model returns, without the state that it writes.
"""

import re
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from mlirinspect.errors import InputError
from mlirinspect.files import checksum
from mlirinspect.ir.weights import elide_weights
from mlirinspect.records.blocker import ReproFile
from mlirinspect.records.findings import Findings
from mlirinspect.records.origin import Provenance, with_literals_as_weights
from mlirinspect.run.format import Manifest
from mlirinspect.run.merging import digest_of


class AsStored:
    """A run of today's release needs no change."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest

    def text(self, stored: bytes) -> bytes:
        return stored

    def findings(self, stored: Findings, read: Callable[[str], bytes]) -> Findings:
        return stored

    def provenance(self, stored: Provenance) -> Provenance:
        """Earlier releases did not say which ops of a PyTorch model are its weights."""
        is_marked = any(each.is_weight for each in stored.origins)
        is_model = "torch" in self._manifest.versions
        return with_literals_as_weights(stored) if is_model and not is_marked else stored

    def is_same_source(self, source: Path) -> bool:
        return self._manifest.source_checksum == checksum(source)

    def is_same_compiler(self, fingerprint: str, versions: Mapping[str, str]) -> bool:
        return self._manifest.compiler == fingerprint

    def has_every_output(self, expected: Path, source_ir: Callable[[], str]) -> bool:
        return True


class FromFirstRelease(AsStored):
    def text(self, stored: bytes) -> bytes:
        return elide_weights(stored.decode(errors="replace")).encode()

    def findings(self, stored: Findings, read: Callable[[str], bytes]) -> Findings:
        """Each repro gets a digest, unless it may hold weights: a digest lets a page show it."""

        def adopted(file: ReproFile) -> ReproFile:
            try:
                data = read(file.path)
            except InputError:
                return file
            has_weights = not file.path.endswith(".npz") and (
                self.text(data) != data or b'"0x' in data
            )
            return file if has_weights else replace(file, digest=digest_of(data))

        blockers = (
            replace(each, files=tuple(f if f.digest else adopted(f) for f in each.files))
            for each in stored.blockers
        )
        return replace(stored, blockers=tuple(blockers))

    def is_same_source(self, source: Path) -> bool:
        return True

    def is_same_compiler(self, fingerprint: str, versions: Mapping[str, str]) -> bool:
        """A wheel's version tells as much as a fingerprint. A program's does not."""
        stored = self._manifest.versions
        return "opt" not in {*stored, *versions} and versions.items() <= stored.items()

    def has_every_output(self, expected: Path, source_ir: Callable[[], str]) -> bool:
        returned = re.findall(r"^ *return ([^:]*)", source_ir(), re.MULTILINE)
        with zipfile.ZipFile(expected) as archive:
            return len(archive.namelist()) == "".join(returned[-1:]).count("%")


def migration_for(manifest: Manifest) -> AsStored:
    return AsStored(manifest) if manifest.compiler else FromFirstRelease(manifest)
