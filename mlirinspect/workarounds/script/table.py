"""The script's table: for each op that has a rewrite, what to do with each kind of call.

The search proves calls of certain shapes, and the script must serve others. So an entry describes
its calls as loosely as the run allows. If all `int64 -> int64` calls of an op got one rewrite, that
is its one entry, and it covers every shape. If some were left alone, such as the plain convolutions
beside a transposed one, there are entries by the other arguments, and only if those do not tell the
calls apart, by shapes. A call that no entry describes, in float16 say, is an error in the script.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from torch import fx

from mlirinspect.workarounds.applying import Choices, Table, computes, describe
from mlirinspect.workarounds.recipe import Recipe, Variant
from mlirinspect.workarounds.rewrites.common import Rule

# The calls with the same other arguments, by their shapes, and what was done with them.
Outcomes = dict[str, list[Rule | None]]


def table_for(recipe: Recipe, variants: Iterable[Variant]) -> tuple[Table, list[str]]:
    """Also list the arithmetic ops that the rewrites brought in, and that were proved so."""
    ops, proved = {call.op for call in recipe.rules}, set[str]()
    seen: dict[tuple[str, str], dict[str, Outcomes]] = defaultdict(dict)

    def log(node: fx.Node, descriptions: tuple[str, str, str], rule: Rule | None) -> None:
        exact, form, dtypes = descriptions
        if (op := str(node.target)) in ops:
            seen[op, dtypes].setdefault(form, {}).setdefault(exact, []).append(rule)
        elif node.meta.get("is_from_rule") and computes(node.target):
            proved.add(op)

    for variant in variants if ops else ():
        variant.programs.rewritten(recipe, log)
    culprits = (
        each for change in recipe.changes for cure in change.cures for each in cure.culprits
    )
    miscompiled = {(x.call.op, describe(x.node)[-1]) for x in culprits if x.is_miscompiled}
    table: dict[str, dict[str, Choices]] = defaultdict(dict)
    for (op, dtypes), forms in seen.items():
        table[op].update(_entries(dtypes, forms, (op, dtypes) in miscompiled))
    return dict(table), sorted(proved)


def _entries(
    dtypes: str, forms: dict[str, Outcomes], is_miscompiled: bool
) -> Iterator[tuple[str, Choices]]:
    rules = _ordered(x for calls in forms.values() for each in calls.values() for x in each if x)
    yield dtypes, rules or [None]
    for form, calls in forms.items() if rules else ():
        own = _ordered(each for outcomes in calls.values() for each in outcomes)
        # A call that was right may owe that to its shape. A failure to lower would at least show.
        choices = _ordered([*own, *rules]) if any(own) or is_miscompiled else own
        if choices != rules:
            yield form, choices
        for exact, outcomes in calls.items():
            if _ordered(outcomes) not in (choices[:1], choices):
                yield exact, _ordered(outcomes)


def _ordered(choices: Iterable[Rule | None]) -> list[Rule | None]:
    """List each choice once, with leaving the call alone as the last."""
    return sorted(dict.fromkeys(choices), key=lambda each: each is None)
