"""Lower PyTorch models through torch-mlir pass by pass, and find out why they fail.

The names below are the whole public API; docs/api.md describes them.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlirinspect.api.bisecting import bisect as bisect
    from mlirinspect.api.doctor import doctor as doctor
    from mlirinspect.api.replaying import replay as replay
    from mlirinspect.api.reporting import write_report as write_report
    from mlirinspect.api.verbs import lower as lower
    from mlirinspect.api.verbs import pin as pin
    from mlirinspect.api.verbs import reduce as reduce
    from mlirinspect.blocker import Blocker as Blocker
    from mlirinspect.errors import InputError as InputError
    from mlirinspect.errors import MlirInspectError as MlirInspectError
    from mlirinspect.errors import SetupError as SetupError
    from mlirinspect.failure import Failure as Failure
    from mlirinspect.origin import Origin as Origin
    from mlirinspect.run import Run as Run
    from mlirinspect.run import Step as Step

# Imported on first use: each worker imports this package too, and must start quickly.
_HOMES = {
    "lower": "api.verbs",
    "pin": "api.verbs",
    "bisect": "api.bisecting",
    "reduce": "api.verbs",
    "replay": "api.replaying",
    "doctor": "api.doctor",
    "write_report": "api.reporting",
    "Blocker": "blocker",
    "Failure": "failure",
    "InputError": "errors",
    "MlirInspectError": "errors",
    "Origin": "origin",
    "Run": "run",
    "SetupError": "errors",
    "Step": "run",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mlirinspect' has no attribute {name!r}")
    return getattr(importlib.import_module(f"mlirinspect.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
