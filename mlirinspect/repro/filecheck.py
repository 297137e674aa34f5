"""The FileCheck test of a repro that now lowers, in the style of torch-mlir's `test/` folder.

Upstream tests one pass at a time. That is seldom the pass that failed, since a partial conversion
declines in silence, and the fix may be a decomposition. So the repro goes through its passes one
by one, and the test is of the first that gets rid of the op.
"""

import contextlib
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.ir.lexer import METADATA, NAME, STRING
from mlirinspect.ir.text import count_ops
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.findings import NewFile
from mlirinspect.records.pipeline import Pass
from mlirinspect.repro.mlir import tidy
from mlirinspect.toolchain import Form, InvalidIR

_TOKEN = re.compile(rf"{STRING}|(?P<value>%{NAME})|(?P<alias>#{NAME})")
_ALIAS_DEFINITION = re.compile(rf"(#{NAME}) = ")
_FUNCTION = re.compile(rf"\s*(\w+\.func [^(]*@{NAME}\()(.*)")
_SPECIAL = {"[[": r"{{\[\[}}", "{{": r"{{\{\{}}"}


class _PassRun(NamedTuple):
    pass_: Pass
    before: str
    after: str


def filecheck_test(
    blocker: Blocker, repro: str, passes: Sequence[Pass], experiments: Experiments
) -> NewFile | None:
    """There is no test if no pass changes the repro, or the pass is one of mlirinspect's own."""
    name = re.sub(r"[^\w.]", "_", blocker.title.removeprefix("torch.operator ").strip('"'))
    runs = list(_pass_by_pass(repro.replace("@main(", f"@{name}$basic("), passes, experiments))
    if not (tested := _the_fix(blocker, runs)) or tested.pass_.is_own:
        return None
    plain = replace(tested.pass_, options=())
    needs_options = _after(tested.before, [plain], experiments) != tested.after
    options = f"={' '.join(tested.pass_.options)}" if needs_options else ""
    program = experiments.toolchain.native_opt([plain])
    command = shlex.join([program.name if program else "mlir-opt", f"-{plain.name}{options}"])
    lines = [
        f"// RUN: {command.replace(' ', ' <%s ', 1)} -split-input-file | FileCheck %s",
        "",
        *check_lines(tested.after),
        tested.before,
    ]
    return NewFile("filecheck", "filecheck.mlir", "\n".join(lines).encode(), "", blocker.private)


def _pass_by_pass(ir: str, passes: Sequence[Pass], experiments: Experiments) -> Iterator[_PassRun]:
    before = _after(ir, (), experiments)
    for each in passes:
        if not (after := before and _after(before, [each], experiments)):
            return
        yield _PassRun(each, before, after)
        before = after


def _after(ir: str, passes: Sequence[Pass], experiments: Experiments) -> str:
    """The text is empty if the passes fail, or the compiler cannot read what it printed."""
    with contextlib.suppress(InvalidIR), experiments.borrow() as toolchain:
        if printed := toolchain.run(ir, passes, experiments.limits, form=Form.PLAIN).ir:
            return tidy(printed)
    return ""


def _the_fix(blocker: Blocker, runs: Sequence[_PassRun]) -> _PassRun | None:
    """The culprit may no longer be made at all, and then it is the imported op that counts."""
    changing = [each for each in runs if each.before != each.after]
    candidates = [
        each for each in changing if blocker.mismatch and each.pass_.name == blocker.pass_name
    ]
    for op in (blocker.op, *(each.op for each in blocker.origins[:1])):
        candidates += (
            each for each in changing if op in count_ops(each.before).keys() - count_ops(each.after)
        )
    return next(iter(candidates + changing[-1:]), None)


def check_lines(ir: str) -> Iterator[str]:
    """Write a `CHECK` for each line, with a variable for each value and attribute alias.

    For example, `%1 = tosa.abs %0` becomes `%[[VAL_1:.*]] = tosa.abs %[[VAL_0]]`.
    """
    variables = _Variables()
    for line in filter(str.strip, ir.partition(METADATA)[0].split("\n")):
        if alias := _ALIAS_DEFINITION.match(line):
            definition = variables.define_alias(alias[1])
            yield f"// CHECK: {definition} = {variables.pattern(line[alias.end() :])}"
        elif function := _FUNCTION.fullmatch(line):
            yield f"// CHECK-LABEL:   {function[1]}"
            yield f"// CHECK-SAME:      {variables.in_function(function[2])}"
        else:
            yield f"// CHECK:         {variables.pattern(line)}"


class _Variables:
    """Sibling regions use the same names for other values, so each region has its own scope."""

    def __init__(self) -> None:
        self._aliases: dict[str, str] = {}
        self._scopes: list[dict[str, str]] = [{}]
        self._numbers = count()

    def define_alias(self, alias: str) -> str:
        """Capture the alias in a variable. Its name begins with `$`, to outlive a `CHECK-LABEL`."""
        self._aliases[alias] = name = f"$ATTR_{len(self._aliases)}"
        return f"#[[{name}:.+]]"

    def in_function(self, signature: str) -> str:
        self._scopes, self._numbers = [{}], count()
        return self.pattern(signature)

    def pattern(self, line: str) -> str:
        if line.lstrip().startswith("}") and self._scopes[1:]:
            self._scopes.pop()
        escaped = re.sub(r"\[\[|\{\{", lambda special: _SPECIAL[special[0]], line)
        pattern = _TOKEN.sub(self._variable, escaped)
        if line.endswith("{"):
            self._scopes.append({})
        return pattern

    def _variable(self, token: re.Match[str]) -> str:
        if token["alias"] in self._aliases:
            return f"#[[{self._aliases[token[0]]}]]"
        if not token["value"]:
            return token[0]
        for scope in self._scopes:
            if token[0] in scope:
                return f"%[[{scope[token[0]]}]]"
        self._scopes[-1][token[0]] = name = f"VAL_{next(self._numbers)}"
        return f"%[[{name}:.*]]"
