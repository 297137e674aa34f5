"""The two promises of the diff: names are no change, and no real edit is hidden."""

import re
from dataclasses import dataclass, field

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from mlirinspect.compare import Diff, RowChange
from mlirinspect.compare.sequences import common_streaks
from mlirinspect.ir.lines.listing import Listing
from mlirinspect.ir.lines.syntax import ASSEMBLY, LLVM_IR, MLIR


@dataclass(eq=False)
class Op:
    """Defines one value, which is the op itself. A loop's body can also use its `argument`."""

    name: str
    operands: list = field(default_factory=list)
    attribute: int = 0
    type: str = "f32"
    body: list | None = None
    argument: object = field(default_factory=object)
    visible: tuple = ()


ARGUMENTS = ("first", "second")


@st.composite
def programs(draw):
    """Few names and attributes, so that many ops look alike."""

    def block(visible, depth):
        ops = []
        for _ in range(draw(st.integers(1, 6))):
            name = draw(st.sampled_from(["t.add", "t.sub", "t.loop"][: 3 if depth < 2 else 2]))
            operands = draw(st.lists(st.sampled_from(visible), min_size=2, max_size=2))
            op = Op(name, operands, draw(st.integers(0, 1)), visible=visible)
            if name == "t.loop":
                op.body = block((*visible, op.argument), depth + 1)
            ops.append(op)
            visible = (*visible, op)
        return ops

    constants = [Op("arith.constant", attribute=n) for n in range(draw(st.integers(0, 3)))]
    return constants, block((*ARGUMENTS, *constants), 0)


def walk(ops):
    for op in ops:
        yield op
        yield from walk(op.body or ())


def printed(program, random, generic):
    """With fresh names, alias numbers, locations and order of constants on each call."""
    constants, body = program
    attributes = sorted({op.attribute for op in walk(body)})
    random.shuffle(attributes)
    lines = [f"#map{at} = affine_map<(d0) -> (d0 + {n})>" for at, n in enumerate(attributes)]
    spellings = [f"%{prefix}{n}" for prefix in ("", "v_", "int-") for n in range(12)]

    def define(names, value):
        # As in MLIR's own output, sibling regions share names.
        free = [each for each in spellings if each not in names.values()]
        return names | {value: random.choice(free)}

    def block(ops, names):
        for op in ops:
            used = ", ".join(names[value] for value in op.operands)
            names = define(names, op)
            start, end = f"{names[op]} = ", f' : {op.type} loc("origin:{random.randrange(4)}")'
            if op in constants:
                lines.append(f"{start}arith.constant {op.attribute}.0{end}")
                continue
            end = f"{{map = #map{attributes.index(op.attribute)}}}{end}"
            start += f'"{op.name}"({used})' if generic else f"{op.name} {used}"
            if op.body is None:
                lines.append(f"{start} {end}")
                continue
            inner = define(names, op.argument)
            if generic:
                label = f"^bb{random.randrange(9)}({inner[op.argument]}: f32):"
                lines.extend((f"{start} ({{", label))
            else:
                lines.append(f"{start} step {inner[op.argument]} = 0 {{")
            block(op.body, inner)
            lines.append(f"}}{')' * generic} {end}")

    names = define(define({}, "first"), "second")
    lines.append(f"func.func @f({names['first']}: f32, {names['second']}: f32) {{")
    block([*random.sample(constants, len(constants)), *body], names)
    return Listing("\n".join([*lines, "}"]))


def assert_shows_every_line_once(diff):
    _, olds, news = zip(*diff.rows, strict=True) if diff.rows else ((), (), ())
    assert sorted(line for line in olds if line is not None) == list(range(len(diff.before)))
    assert [line for line in news if line is not None] == list(range(len(diff.after)))
    assert sum(length for _, length in diff.streaks) == len(diff.rows)


randoms = st.randoms(use_true_random=True)


@given(programs(), randoms, st.booleans())
def test_names_locations_alias_numbers_and_the_order_of_constants_are_no_change(
    program, random, generic
):
    before, after = (printed(program, random, generic) for _ in range(2))
    diff = Diff(before, after, by_origin=False)
    assert diff.changes == []
    assert_shows_every_line_once(diff)


@pytest.mark.parametrize("edit", ["swap", "other value", "attribute", "type", "name"])
@given(programs(), randoms, st.booleans(), st.booleans())
def test_any_single_edit_shows(edit, program, random, generic, by_origin):
    before = printed(program, random, generic)
    constants, body = program
    op = random.choice([*walk(body), *(constants if edit in ("attribute", "type") else ())])
    if edit == "swap":
        assume(op.operands[0] is not op.operands[1])
        op.operands.reverse()
    elif edit == "other value":
        at = random.randrange(2)
        op.operands[at] = random.choice([each for each in op.visible if each != op.operands[at]])
    elif edit == "attribute":
        op.attribute += 7
    elif edit == "type":
        op.type = "f16"
    else:
        op.name = "t.other"
    diff = Diff(before, printed(program, random, generic), by_origin=by_origin)
    assert any(diff.counts.values())
    assert_shows_every_line_once(diff)


def snapshots(run):
    return st.sampled_from([step for step in run.steps if step.changed]).map(lambda step: step.ir)


def renamed(text, random):
    """Every value and block gets another's name."""
    names = sorted(set(re.findall(r"(?<=[%^])[\w.-]+", text)))
    others = dict(zip(names, random.sample(names, len(names)), strict=True))
    return re.sub(r"(?<=[%^])[\w.-]+", lambda name: others[name[0]], text)


@given(st.data(), randoms)
def test_renaming_a_real_snapshot_is_no_change(mlp_run, data, random):
    text = data.draw(snapshots(mlp_run))
    assert not Diff(
        Listing(text), Listing(renamed(text, random)), by_origin=data.draw(st.booleans())
    )


@settings(max_examples=150)
@given(st.data(), randoms)
def test_an_edit_to_a_real_snapshot_shows_on_its_line_alone(mlp_run, data, random):
    text = data.draw(snapshots(mlp_run))
    before = Listing(text)
    lines = list(before.lines)
    at = random.choice([at for at, line in enumerate(lines) if before.producers(at)])
    operands = re.search(r"(?<!\()(%[\w-]+), (%[\w-]+)(?! ?[=:]\S)", lines[at].partition(" = ")[2])
    if operands and len(set(before.producers(at))) == len(before.producers(at)):
        lines[at] = lines[at].replace(operands[0], f"{operands[2]}, {operands[1]}")
    else:
        lines[at] = re.sub(r"\bi64\b|f32|\bindex\b", "i7", lines[at], count=1)
    assume(lines != before.lines)
    diff = Diff(before, Listing(renamed("\n".join(lines), random)), by_origin=False)
    assert (RowChange.CHANGED, at, at) in diff.changes
    assert {row.change for row in diff.changes} == {RowChange.CHANGED}


PIECES = [
    "%a",
    "%b",
    "^c",
    " = ",
    "t.op ",
    "{",
    "}",
    "(",
    ")",
    ":",
    ",",
    '"',
    "\n",
    "\n",
    "//",
    "\\",
]
PIECES += [" loc(", "#m", "func.func @f", "arith.constant", "\0", "é", ".L1", "!1", "\r", "#loc"]
soups = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


@settings(max_examples=300)
@given(soups, soups, st.sampled_from([MLIR, MLIR, LLVM_IR, ASSEMBLY]))
def test_any_text_can_be_compared(old, new, syntax):
    diff = Diff(Listing(old, syntax), Listing(new, syntax))
    assert_shows_every_line_once(diff)
    assert sum(edit.times for edit in diff.edits()) == sum(diff.counts.values())
    for row in diff.changes:
        for spans, listing, line in zip(
            diff.words(row), (diff.before, diff.after), row[1:], strict=True
        ):
            assert all(0 <= start < end <= len(listing.lines[line]) for start, end in spans)
    assert not Diff(Listing(old, syntax), Listing(old, syntax))


@pytest.mark.parametrize("kinds", [3, 500, 10**9])
@settings(max_examples=3)
@given(randoms)
def test_long_sequences_are_aligned_in_pieces(kinds, random):
    old = [random.randrange(kinds) for _ in range(12_000)]
    new = [item for item in old if random.random() > 0.01]
    pairs = [(a + at, b + at) for a, b, size in common_streaks(old, new) for at in range(size)]
    assert all(old[i] == new[j] for i, j in pairs)
    assert all(list(side) == sorted(set(side)) for side in zip(*pairs, strict=True))
    assert len(pairs) > 0.99 * len(new)
