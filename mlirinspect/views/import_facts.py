"""The facts of a blocker that lies in the model's Python: in its export, or in its signature."""

import re

from mlirinspect.records.blocker import Blocker
from mlirinspect.records.pipeline.passes import CONSTANTS_FIT
from mlirinspect.wording import joined

_SHAPE_SYMBOL = re.compile(r"'torch\.(symbolic_int|bind_symbolic_shape)'")
_SCALAR_TYPES = {
    r"True|False": r"i1|!torch\.bool",
    r"-?\d+": r"i64|!torch\.int",
    r"None": r"!torch\.none",
    r"""['"].*""": r"!torch\.str",
    r".*": r"f64|!torch\.float",
}
"""The first pattern that a Python value matches gives the types that it has in a signature."""
_PYTHON_TYPES = {"i1": "bool", "i64": "int", "f64": "float"} | {
    f"!torch.{name}": name for name in ("bool", "int", "float", "str", "none")
}
_SCALAR_RESULT = re.compile(rf"(?:^|[( ])({'|'.join(_PYTHON_TYPES)})(?:[,)]|$)")


def cause_and_remedy(blocker: Blocker) -> tuple[str, str]:
    """Word the cause and the remedy. Both are empty unless the model is known to be at fault."""
    if blocker.pass_name == CONSTANTS_FIT:
        return (
            "the pipeline narrows 64-bit numbers to 32 bits, which would change this constant",
            "use a constant that fits, or a pipeline that keeps 64 bits",
        )
    if blocker.op != "func.func" or not blocker.origins:
        return blocker.failure.cause, blocker.failure.remedy
    if _SHAPE_SYMBOL.search(blocker.failure.brief):
        return (
            "the import binds dynamic sizes to symbols, with ops that this pass does not take",
            "import without import_symbolic_shape_expressions",
        )
    if result := _SCALAR_RESULT.search(_without_brackets(blocker.types).partition(" -> ")[2]):
        return (
            f"the function returns a Python {_PYTHON_TYPES[result[1]]}, and the stage "
            f"{blocker.failure.stage} takes only tensors in a signature",
            "return a tensor in its place, or leave it out of the results",
        )
    scalars = [each for each in blocker.origins[0].parameters if "=" in each]
    if not (blamed := [each for each in scalars if _is_among(each, blocker.types)]):
        return "", ""
    which = (
        "parameter {} is a Python value" if len(blamed) == 1 else "parameters {} are Python values"
    )
    names = joined([each.partition("=")[0] for each in scalars])
    return (
        f"the {which.format(joined(blamed))}, which the import keeps in the function's signature",
        f"leave {names} out of the example inputs: use a default, or a module that wraps it",
    )


def _is_among(parameter: str, function_type: str) -> bool:
    value = parameter.partition("=")[2]
    types = next(each for text, each in _SCALAR_TYPES.items() if re.fullmatch(text, value))
    arguments = _without_brackets(function_type).partition(" -> ")[0]
    return bool(re.search(rf"[( ](?:{types})[,)]", arguments))


def _without_brackets(function_type: str) -> str:
    return re.sub(r"<.*?>", "", function_type)
