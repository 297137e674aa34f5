"""Tells a model's own checks of its values from its other branches, by their source.

That one path raised an error does not show that the branch always would: the `raise` may hang on a
further condition, or on a setting of that one layer.
"""

import ast
import linecache
from types import FrameType


def is_check(frame: FrameType) -> bool:
    """Tell whether the frame is at an `assert`, or at an `if` of which one arm always raises."""
    line, source = frame.f_lineno, linecache.getlines(frame.f_code.co_filename, frame.f_globals)
    statements = [
        node
        for node in ast.walk(ast.parse("".join(source)))
        if isinstance(node, ast.stmt) and not isinstance(node, ast.Raise) and _is_on(line, node)
    ]
    match statements:
        case [ast.Assert()]:
            return True
        case [ast.If(body=body, orelse=otherwise)]:
            return _always_raises(body) or _always_raises(otherwise)
    return False


def _is_on(line: int, statement: ast.stmt) -> bool:
    """Of a statement with a body, only the head counts."""
    head = getattr(statement, "test", None if hasattr(statement, "body") else statement)
    return statement.lineno <= line <= ((head and head.end_lineno) or statement.lineno)


def _always_raises(arm: list[ast.stmt]) -> bool:
    nodes = (node for statement in arm for node in ast.walk(statement))
    may_leave = any(isinstance(each, ast.Return | ast.Break | ast.Continue) for each in nodes)
    return bool(arm) and isinstance(arm[-1], ast.Raise) and not may_leave
