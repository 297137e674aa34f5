"""The arguments of a call of torch-mlir, as the options that make `lower` do the same."""

from collections.abc import Mapping
from typing import Any

from mlirinspect.records.options import LEGAL_OP
from mlirinspect.records.pipeline import DEFAULT_PIPELINE, SOURCE_STAGE

_BACKEND_STAGE = "torch-backend"
_OUTPUT_TYPES = {
    "raw": (DEFAULT_PIPELINE, SOURCE_STAGE),
    "torch": (DEFAULT_PIPELINE, _BACKEND_STAGE),
    "tosa": ("tosa", "tosa"),
    "linalg-on-tensors": ("linalg", "linalg"),
    "stablehlo": ("stablehlo", "stablehlo"),
}
"""Each output type has a pipeline, and a stage of it at which torch-mlir stops."""
_FLAGS = ("strict", "import_symbolic_shape_expressions", "experimental_support_mutation")


def options_of(function: str, given: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return the options, and notes on the arguments that do not do what they seem to."""
    if function == "run_pipeline_with_repro_report":
        return {"pass_pipeline": str(given["pipeline"])}, []
    kind = str(getattr(given["output_type"], "value", given["output_type"]))
    kind = kind.lower().replace("_", "-")
    # With any other, torch-mlir raises before its first pass.
    pipeline, stage = _OUTPUT_TYPES.get(kind, _OUTPUT_TYPES["raw"])
    options: dict[str, Any] = {"pipeline": pipeline, "from_": SOURCE_STAGE, "to": stage}
    if function == "lower_mlir_module":
        options |= {
            "from_": _BACKEND_STAGE,
            "to": _BACKEND_STAGE if stage == SOURCE_STAGE else stage,
        }
    backend = given.get("backend_options")
    allows_non_finites = getattr(backend, "allow_non_finites", given.get("allow_non_finites", True))
    if not allows_non_finites and stage in ("linalg", "stablehlo"):
        options["set"] = [f"torch-backend-to-{kind}-backend-pipeline.allow-non-finites=false"]
    options |= {name: True for name in _FLAGS if given.get(name)}
    if given.get("func_name", "main") != "main":
        options["func_name"] = str(given["func_name"])
    legal = [op for each in given.get("backend_legal_ops") or () for op in str(each).split(",")]
    if (known := list(filter(LEGAL_OP.fullmatch, legal))) and stage != SOURCE_STAGE:
        options["backend_legal_ops"] = known
    ignored = [each for each in legal if each not in known]
    hint = "write an op as the IR does, but without 'torch.'"
    return options, [f"torch-mlir ignores '{op}' in backend_legal_ops: {hint}" for op in ignored]
