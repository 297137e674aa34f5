"""What is installed here."""

import importlib.metadata
import platform
from collections.abc import Iterator, Mapping

IMPORTERS = ("torch", "transformers", "onnx", "torch-mlir")
"""The versions of these packages say how a source was imported."""
IREE = ("iree-base-compiler", "iree-base-runtime")
SUPPORTED = {"python": ">=3.11,<3.14", "torch": ">=2.13,<2.15", "transformers": ">=5.27,<6"}
"""An installer enforces all but Python's upper bound, until a package is replaced afterwards."""


def version_of(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def unsupported(versions: Mapping[str, str | None]) -> Iterator[str]:
    """Say which of these versions lie outside the supported ones, and how to get one within."""
    from packaging.specifiers import SpecifierSet

    for name, allowed in SUPPORTED.items():
        version = versions.get(name)
        if version and not SpecifierSet(allowed).contains(version, prereleases=True):
            move = "" if name == "python" else f": pip install '{name}{allowed}'"
            yield f"{name} {version} is untested. If something goes wrong, use {allowed}{move}"


def own_versions() -> dict[str, str]:
    return {
        "mlirinspect": importlib.metadata.version("mlirinspect"),
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
    }
