"""What is installed here."""

import importlib.metadata
import platform

IMPORTERS = ("torch", "transformers", "onnx", "torch-mlir")
"""The versions of these packages say how a source was imported."""


def version_of(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def own_versions() -> dict[str, str]:
    return {
        "mlirinspect": importlib.metadata.version("mlirinspect"),
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
    }
