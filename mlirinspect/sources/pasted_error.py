"""A compiler's error message as a source: the IR around it, or else the op that it prints."""

import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from mlirinspect.errors import InputError
from mlirinspect.importing.result import Imported
from mlirinspect.ir import roles
from mlirinspect.ir.functions import new_function
from mlirinspect.ir.generic import UnreadableIR, parse_generic
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.lexer import NAME, depths
from mlirinspect.ir.mending import Mended
from mlirinspect.ir.model import Module, Op, Value
from mlirinspect.ir.printer import print_generic
from mlirinspect.ir.text import count_ops, op_name
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.sources.ir_file import IRFile
from mlirinspect.toolchain import InvalidIR, Toolchain
from mlirinspect.wording import counted

_CURRENT_OP = "see current operation:"
# As a program prints it, with the location first, or as the bindings do, with the severity first.
_DIAGNOSTIC = re.compile(
    r"""[ \t]*+(?!//) (?: [^\n"%=]{1,500}:\d+:\  | loc\([^\n]{0,2000}?\):\  )? (?:error|note):\ """,
    re.VERBOSE,
)
_PYTHONS_ERROR = " failed with the following diagnostics:"
# In Python there is no note, but an op that is illegal is printed in the error itself.
_BEFORE_THE_OP = (
    re.compile(rf"{_CURRENT_OP}\s*"),
    re.compile(r"""error: [^\n]{0,4000}?: (?=(?:%[^=\n]{1,200}= )?"\w+\.[\w.]+"\()"""),
)
_CARET = re.compile(r" *\^~* *")
# What can start a line outside all brackets. The last three go on with a function's signature.
_TOP_LEVEL_IR = re.compile(
    rf"""[ \t]*+(?: module(?:\ @\S+)?(?:\ attributes)?\ \{{ | \w+\.\w+(?:\ "?\w+"?)*\ @
                 | "\w+\.\w+"\(\) | [#!]{NAME}\ = | // | \{{ | -> | attributes\ \{{ )""",
    re.VERBOSE,
)
_PIPELINE = re.compile(r"""-pass-pipeline=(['"])(builtin\.module\(.*?\))\1""")
# The printer names a constant after its value, as in %int-1_0.
_NAMED_CONSTANT = re.compile(
    r"%(?:int(?P<int>-?\d+)|float(?P<float>-?\d\.\d+e-?\d+)|(?P<bool>true|false))(?:_\d+)?"
)
_VALUE_TYPES = {"int": " : i64", "float": " : f64", "bool": ""}
_ASSUMED_OPSET = 21
_GET_THE_MODULE = (
    "Lower the module that failed. When torch-mlir fails in Python, it saves that as "
    "UnnammedModule.mlir in the folder for temporary files."
)


def ir_or_error(name: str, content: Mended) -> IRFile:
    """Make a source of text that may have a compiler's errors in it."""
    text = content.text
    may_have_errors = any(words in text for words in ("error: ", _CURRENT_OP, _PYTHONS_ERROR))
    lines = text.split("\n") if may_have_errors else []
    if not any(_DIAGNOSTIC.match(line) or line.endswith(_PYTHONS_ERROR) for line in lines):
        return IRFile(name, content)
    ir = "\n".join(_ir_among(lines))
    if count_ops(ir):
        return IRFile(name, Mended(ir, (*content.mends, "left out the error text around the IR")))
    return RebuiltOp(name, content)


def _ir_among(lines: list[str]) -> Iterator[str]:
    """Keep each line that is IR, and blank the others. What an error quotes does not count."""
    depth, is_ir = 0, False
    for before, line, after in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        if _DIAGNOSTIC.match(line) or _CARET.fullmatch(after):
            depth, is_ir = 0, False
        elif before.rstrip().endswith(_CURRENT_OP):
            depth, is_ir = _opened_by(line), False
        elif depth > 0:
            depth += _opened_by(line)
        else:
            is_ir = bool(_TOP_LEVEL_IR.match(line))
            depth = _opened_by(line) if is_ir else 0
        yield line if is_ir else ""


def _opened_by(line: str) -> int:
    return sum(deque(depths(line), maxlen=1))


class RebuiltOp(IRFile):
    """This is the op that an error prints, in a function whose arguments are its operands."""

    def __init__(self, file_name: str, content: Mended) -> None:
        found = next(filter(None, (each.search(content.text) for each in _BEFORE_THE_OP)), None)
        if not found:
            message = f"{file_name} is an error message that holds no IR, not even the failing op"
            raise InputError(message, _GET_THE_MODULE)
        before, after = content.text[: found.end()], content.text[found.end() :]
        self._op = op = _read_op(after, file_name)
        if roles.is_glue(op.name):
            raise InputError(
                f"the error in {file_name} is about {op.name}, which is left only because an op "
                "that uses it was not lowered; the message does not say which",
                _GET_THE_MODULE,
            )
        line = before.count("\n")
        if roles.is_container(op.name):
            text, notes = "\n" * line + print_generic(Module(op)), [f"read the {op.name} in it"]
        else:
            text, notes = _as_function(op, _quoted_operands(op, content.text), line)
        if pipeline := _PIPELINE.search(content.text):
            notes.append("took the pipeline that it names")
        mends = (*content.mends, "it is an error message without a module", *notes)
        super().__init__(file_name, Mended(text, mends))
        self.embedded_pipeline = pipeline[2] if pipeline else None

    @property
    def is_input_of_a_failure(self) -> bool:
        return True

    def load(
        self, bytecode: Path, toolchain: Toolchain, limits: Limits, progress: Progress
    ) -> Imported:
        try:
            toolchain.run(self.text, (), limits)
        except InvalidIR as invalid:
            raise InputError(
                f"the {self._op.name} that {self.description} prints is not valid by itself: "
                f"{invalid.error.message}",
                f"If a pass made it so, that pass's input is needed. {_GET_THE_MODULE}",
            ) from None
        return super().load(bytecode, toolchain, limits, progress)


def _read_op(text: str, file_name: str) -> Op:
    """Read the op that the text starts with. In mid-conversion, a value may have no name."""
    first, *others = text.split("<<UNKNOWN SSA VALUE>>")
    named = first + "".join(f"%unknown{number}{rest}" for number, rest in enumerate(others))
    try:
        return parse_generic(named).root
    except UnreadableIR as error:
        message = f"cannot read the op that {file_name} prints: {error}"
        raise InputError(
            message, f"Copy all of it, with no line wrapped. {_GET_THE_MODULE}"
        ) from None


def _quoted_operands(op: Op, error: str) -> dict[Value, str]:
    """Find the names that the op's operands have in the line of source that the error quotes."""
    for line in error.split("\n"):
        names = re.findall(rf"%{NAME}", line.partition(" = ")[2])
        if op_name(line) == op.name and len(names) == len(op.operands):
            return dict(zip(op.operands, names, strict=True))
    return {}


def _as_function(op: Op, names: dict[Value, str], lines_above: int) -> tuple[str, list[str]]:
    """Return the text of a function in which the op keeps its line, and what was made up."""
    operands = list(dict.fromkeys(Graph(Module(op)).inputs(op)))
    constants = {value: _constant(value, names.get(value, "")) for value in operands}
    arguments = [value for value in operands if not constants[value]]
    notes = [f"rebuilt its {op.name} as a function"]
    if unknown := sum(roles.is_parameter(value.type) for value in arguments):
        notes.append(
            f"the values of {counted(unknown, 'scalar or list operand')} are not in it, and most "
            "patterns need constants there, so the op may fail here for that reason alone"
        )
    elif arguments:
        notes.append("its tensors became arguments, even if they were constants")
    attributes = ""
    if (roles.attribute(op, "name") or "").startswith('"onnx.'):
        attributes = f"torch.onnx_meta.opset_version = {_ASSUMED_OPSET} : si64"
        notes.append(f"assumed opset {_ASSUMED_OPSET}")
    like = Op("func.func", (), (), 'function_type = () -> (), sym_name = "main"', attributes)
    body = [*filter(None, constants.values()), op]
    lines = print_generic(Module(new_function(like, arguments, body, op.results))).split("\n")
    start = len(body) + 1
    opening = " ".join(["module {", *lines[:start]]) + ("\n" * lines_above or " ")
    return opening + "\n".join(lines[start:]) + "}\n", notes


def _constant(value: Value, name: str) -> Op | None:
    if value.type == "!torch.none":
        return Op("torch.constant.none", results=(value,))
    named = _NAMED_CONSTANT.fullmatch(name)
    if not (named and (kind := named.lastgroup) and value.type == f"!torch.{kind}"):
        return None
    properties = f"value = {named[kind]}{_VALUE_TYPES[kind]}"
    return Op(f"torch.constant.{kind}", results=(value,), properties=properties)
