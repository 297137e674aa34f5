"""Reads the attempts of patterns from what an `mlir-opt`-like program logs.

With assertions, `--debug-only` tells all. Newer versions put a tag in brackets before each line.

    Legalizing operation : 'tosa.tanh'(0x562af30) {
      * Pattern : 'tosa.tanh -> ()' {
    Trying to match "{anonymous}::PointwiseConverter<mlir::tosa::TanhOp>"
        ** Failure : Unranked tensors not supported
      } -> FAILURE : pattern failed to match
    } -> FAILURE : no matched legalization pattern

Without them, `--log-actions-to` still names each pattern and its op.
"""

import re
from collections.abc import Iterator

from mlirinspect.records.origin import with_public_paths
from mlirinspect.toolchain.listening.trace import OpRef, PatternAttempt, pattern_name

DEBUG_FLAG = "--debug-only=dialect-conversion,greedy-rewriter,pattern-application"

_DEBUG_LINE = re.compile(
    r"""^(?:\[[\w-]+[ :][^\]\n]*\])?[ ]*
    (?: (?P<visit>Legalizing|Processing)[ ]operation[ ]:[ ]'(?P<op>[^'\n]+)'[ ]?\((?P<at>0x\w+)\)
      | (?P<fold>\*[ ]Fold[ ]\{)
      | (?P<begin>\*[ ]Pattern[ ].*\{$)
      | Trying[ ]to[ ]match[ ]"(?P<pattern>.*)"
      | \*\*[ ](?:Match[ ])?Failure[ ]:[ ](?P<said>.*)
      | \*\*[ ]Insert[ ]+:[ ]'(?P<made>[^'\n]+)'[ ]?\((?P<made_at>0x\w+)\)
      | \}[ ]->[ ](?P<end>SUCCESS|FAILURE|success|failure)
      | (?:.*?:[ ])?error:[ ](?P<error>.*)
    )""",
    re.MULTILINE | re.VERBOSE,
)
_MARKER = re.compile(r"running `[^`\n]*PrintOpStats")
_ACTION = re.compile(
    r"Action `apply-pattern`? pattern: (?P<pattern>.*?) "
    r"\((?:%[^=\n]+ = \"?|\"?(?=\w+\.\w))(?P<op>[\w.]+)"
)


def read_debug_log(log: str) -> tuple[PatternAttempt, ...]:
    """Read the attempts from what `--debug-only` logs during one pass."""
    attempts: list[PatternAttempt] = []
    # What each open brace stands for. A visit to an op and a fold are attempts that we drop.
    scopes: list[PatternAttempt] = []
    for line in _DEBUG_LINE.finditer(log):
        if line["visit"]:
            op = OpRef(line["op"], int(line["at"], 16))
            scopes.append(PatternAttempt(op, "", in_conversion=line["visit"] == "Legalizing"))
        elif not scopes:
            continue
        elif line["fold"] or line["begin"]:
            scopes.append(PatternAttempt(scopes[-1].op, "", scopes[-1].in_conversion))
            attempts += scopes[-1:] if line["begin"] else []
        elif line["end"]:
            scopes.pop().applied = line["end"].lower() == "success"
        elif line["made"]:
            scopes[-1].made.append(OpRef(line["made"], int(line["made_at"], 16)))
        elif line["pattern"]:
            scopes[-1].pattern = pattern_name(line["pattern"])
        elif said := line["said"] or line["error"]:
            scopes[-1].said.append(with_public_paths(said))
    return tuple(attempts)


def read_action_log(log: str) -> Iterator[tuple[PatternAttempt, ...]]:
    """Yield the attempts of each pass. A marker pass from `opt/invocation.py` tells them apart."""
    for part in _MARKER.split(log)[1:]:
        yield tuple(
            PatternAttempt(OpRef(line["op"], 0), pattern_name(line["pattern"]), in_conversion=False)
            for line in _ACTION.finditer(part)
        )
