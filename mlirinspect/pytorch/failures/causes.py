"""Why an export or an import stops, in plain words, and what to change.

PyTorch's own messages recommend `torch.cond`, which torch-mlir cannot import.
"""

import re
from typing import NamedTuple


class ImportCause(NamedTuple):
    cause: str
    remedy: str
    op: str | None = None
    """The blocker gets this name if no one op is at fault."""


BRANCH, ASSERTION = "data-dependent branch", "data-dependent assert"
DATA_DEPENDENT_VALUE = "data-dependent value"
_SELECT = "compute both sides, and choose between them with torch.where"
_FIXED_COUNT = "loop a fixed number of times, and mask the steps that are not needed"
_VALUES = "depends on a tensor's values, which an export does not know"


def data_dependent(line: str, *, is_truth_test: bool) -> ImportCause:
    """Tell the cause by the user's line, since PyTorch's error is the same for all such lines."""
    if loop := re.match(r"(while|for)\b", line):
        return ImportCause(f"this `{loop[1]}` {_VALUES}", _FIXED_COUNT, "data-dependent loop")
    if re.match(r"assert\b", line):
        remedy = "check it outside the model, or skip it under torch.compiler.is_exporting()"
        return ImportCause(f"this `assert` {_VALUES}", remedy, ASSERTION)
    if is_truth_test or re.match(r"(el)?if\b", line):
        what = "`if`" if re.search(r"\b(el)?if\b", line) else "condition"
        return ImportCause(f"this {what} {_VALUES}", _SELECT, BRANCH)
    return ImportCause(
        f"this line needs a Python number or a size that {_VALUES}",
        "keep the value in a tensor, and multiply by a mask in place of selecting with one",
        DATA_DEPENDENT_VALUE,
    )


def no_fake_kernel(op: str) -> ImportCause:
    return ImportCause(
        f"the custom op {op} has no fake kernel, so an export cannot tell the shape of its result",
        "write it with PyTorch's own ops; torch.library.register_fake gets it through the export, "
        "but torch-mlir then needs a lowering for it",
        f"torch.{op}",
    )


def restricted_dimension(guard: str | None) -> ImportCause:
    because = f", since this line needs {guard}" if guard else ""
    return ImportCause(
        f"the model does not take every size that dynamic_shapes allows{because}",
        "compute sizes from the input's shape, or narrow dynamic_shapes to what the model takes",
        "dynamic dimension",
    )


def unsupported_control_flow(op: str) -> ImportCause:
    remedy = _SELECT if op == "cond" else "write it with plain ops, in a Python loop if need be"
    return ImportCause(
        f"torch-mlir's importer has no translation of {op}", remedy, f"higher_order.{op}"
    )


def non_persistent(buffers: str) -> ImportCause:
    return ImportCause(
        f"torch-mlir's importer reads only persistent buffers, and so cannot find {buffers}",
        "register each with persistent=True, or pass experimental_support_mutation=True",
        "non-persistent buffer",
    )


def buffer_write(name: str) -> ImportCause:
    return ImportCause(
        f"this line writes to the buffer {name}, which the importer cannot store under "
        "experimental_support_mutation without hooks of your own",
        f"pass {name} in as an input; or import without experimental_support_mutation, and the "
        "function returns its new value",
        "write to a buffer",
    )


def unsupported_dtype(dtype: str) -> ImportCause:
    return ImportCause(f"torch-mlir has no type for {dtype}", "use another dtype")


WEIGHT_IN_A_LIST = ImportCause(
    "torch-mlir's importer takes no parameter, buffer or constant directly in a list of tensors, "
    "such as the operands of torch.cat or the indices of x[i]",
    "write weight.clone() in its place",
)
NUMPY = ImportCause(
    "this line hands a tensor to NumPy, which an export cannot follow",
    "use PyTorch's functions in place of NumPy's",
    "call of NumPy",
)
UNKNOWN_OUTPUT = ImportCause(
    "the model returns an object that an export cannot take apart into tensors",
    "wrap the model, and return only tensors, or tuples, lists and dicts of them",
    "returned object",
)
FAILS_EAGERLY = ImportCause(
    "the model fails on these inputs in eager PyTorch too",
    "mend the model or its example inputs first",
    "the model",
)
_ON_A_LINE = {
    "export": ImportCause(
        "torch.export cannot trace this line",
        "write it with plain tensor ops, or move it out of the model",
    ),
    "decomposition": ImportCause(
        "PyTorch exports this line, but fails as it decomposes the graph",
        "write this line with other ops, or report it to PyTorch",
    ),
    "import": ImportCause(
        "torch-mlir's importer cannot translate this op with these operands",
        "write this line with other ops, or report it to torch-mlir",
    ),
}


def unknown(phase: str, *, has_line: bool) -> ImportCause:
    """Say what little can be said of an error of no known kind."""
    if has_line:
        return _ON_A_LINE[phase]
    return ImportCause(
        f"the {phase} refuses the model as a whole, and no one line of it",
        "see to what the message names: the example inputs, dynamic_shapes, or what forward "
        "returns or changes",
    )
