from textwrap import dedent

import pytest

import mlirinspect
from mlirinspect.api import comparing
from mlirinspect.compare import Diff, summarise
from mlirinspect.ir.lines.listing import Listing
from mlirinspect.ir.lines.syntax import ASSEMBLY, LLVM_IR, MLIR
from mlirinspect.ir.text import strip_locations


def compare(before, after, syntax=MLIR):
    return Diff(Listing(dedent(before).strip(), syntax), Listing(dedent(after).strip(), syntax))


def edited(text, old, new, syntax=MLIR):
    assert old in text
    return compare(text, text.replace(old, new), syntax)


def changes(diff):
    """Each row that differs, with its changed words or else its text."""

    def side(listing, line, spans):
        if line is None:
            return None
        text = listing.lines[line]
        return [text[start:end] for start, end in spans] or text.strip()

    return [
        (row.change, *map(side, (diff.before, diff.after), row[1:], diff.words(row)))
        for row in diff.changes
    ]


def titles(diff):
    return [rewrite.title for rewrite in summarise(diff).rewrites]


LOOP = """
#map = affine_map<(d0) -> (d0 + 1)>
func.func @f(%a: f32, %b: f32, %n: index) -> f32 {
  %one = arith.constant 1.0 : f32
  %pair:2 = t.split %a {note = "%a // {"} : f32
  %sum = scf.for %i = %n to %n step %n iter_args(%x = %pair#0) -> (f32) {
    %at = affine.apply #map(%i)
    %square = arith.mulf %b, %b : f32
    %y = arith.subf %x, %one : f32
    scf.yield %y : f32
  }
  return %sum : f32
}
"""


@pytest.mark.parametrize(
    ("old", "new", "before", "after"),
    [
        ("%x, %one", "%one, %x", ["%x", "%one"], ["%one", "%x"]),
        ("%b, %b", "%b, %a", ["%b"], ["%a"]),
        ("1.0", "-1.0", ["1.0"], ["-1.0"]),
        ("%pair#0", "%pair#1", ["#0"], ["#1"]),
        ("%a // {", "%b // {", ["a"], ["b"]),
        ("(%x = %pair#0)", "(%x = %b#0)", ["%pair"], ["%b"]),
    ],
)
def test_only_the_changed_words_are_marked(old, new, before, after):
    assert changes(edited(LOOP, old, new)) == [("changed", before, after)]


def test_an_alias_with_another_value_changes_its_users():
    assert changes(edited(LOOP, "d0 + 1", "d0 + 2")) == [
        ("changed", ["1"], ["2"]),
        ("changed", ["#map"], ["#map"]),
    ]


def test_comments_spacing_and_empty_lines_are_no_change():
    assert not edited(LOOP, "  return %sum :", '\n  // a "remark\n     return   %sum :')
    assert not edited(LOOP, "\n", "\r\n")


def test_an_op_that_leaves_its_region_has_moved():
    square = "    %square = arith.mulf %b, %b : f32\n"
    diff = compare(LOOP, LOOP.replace(square, "").replace("  %sum =", f"{square}  %sum ="))
    assert changes(diff) == [("moved", None, square.strip()), ("moved", square.strip(), None)]
    assert titles(diff) == ["1 x arith.mulf moved"]


def test_an_op_that_only_steps_over_a_closing_brace_has_moved():
    assert titles(compare("t.if {\nt.store\n}", "t.if {\n}\nt.store")) == ["1 x t.store moved"]


def test_an_op_that_goes_from_then_to_else_has_moved():
    assert compare("t.if {\nt.store\n} else {\n}", "t.if {\n} else {\nt.store\n}")


def test_reordered_effects_are_a_change():
    load, store = "%v = memref.load %m[] : f32\n", "memref.store %w, %m[] : f32\n"
    assert titles(compare(load + store, store + load))[0].endswith("moved")


def test_a_change_after_an_ops_regions_is_a_change_to_that_op():
    text = '%r = "t.loop"() ({\n"t.yield"() : () -> ()\n}) {unroll = 2} : () -> f32'
    assert titles(edited(text, "2}", "4}")) == ["1 x t.loop changed"]


def test_elided_constants_are_not_interchangeable():
    weight = "arith.constant dense_resource<__elided__> : tensor<99xf32>"
    text = f"%a = {weight}\n%b = {weight}\n%c = arith.subf %a, %b : tensor<99xf32>"
    assert titles(edited(text, "%a, %b", "%b, %a")) == ["1 x arith.subf rewired"]


def test_constants_that_take_two_lines_are_not_interchangeable():
    text = "%a = arith.constant\n 1 : i8\n%b = arith.constant\n 2 : i8\nt.sub %a, %b"
    assert edited(text, "%a, %b", "%b, %a")


def test_another_weight_in_the_resources_is_a_change_but_not_to_an_op():
    text = 'module {\nt.op\n}\n{-#\ndialect_resources: {\nw: "0x01"\n}\n#-}'
    diff = edited(text, "0x01", "0x02")
    assert changes(diff) == [("changed", ["0x01"], ["0x02"])]
    assert titles(diff) == []


def test_equal_constants_are_told_apart_by_their_users():
    first, second, users = "%a = t.constant 1\n", "%b = t.constant 1\n", "t.x %a\nt.y %b"
    assert not compare(first + second + users, second + first + users)


BRANCHES = """
func.func @f(%c: i1) {
  cf.cond_br %c, ^bb2, ^bb3
^bb1:  // pred: ^bb2
  t.use %late, %later
  t.region {
    cf.br ^bb1
  ^bb1:
    t.end
  }
  return
^bb2:
  %late = t.make
  %later = t.make
  cf.br ^bb1
^bb3:
  return
}
"""


def test_blocks_and_values_may_be_used_before_they_are_defined():
    assert not edited(BRANCHES, "cf.br ^bb1\n  ^bb1:", "cf.br ^inner\n  ^inner:")
    assert not edited(BRANCHES, "%late", "%early")
    assert titles(edited(BRANCHES, "^bb2, ^bb3", "^bb3, ^bb2")) == ["1 x cf.cond_br rewired"]
    assert titles(edited(BRANCHES, "%late, %later", "%later, %late")) == ["1 x t.use rewired"]


@pytest.mark.parametrize(
    "text",
    [
        "func.func @f(%a: i1, %b: i1) -> i1 { return %a : i1 }",
        "func.func @f(%a : i1,\n%b : i1)\n-> i1 {\nreturn %a : i1\n}",
        "func.func @f(%a: i1, %b: i1) {\nt.fill ins(\nreturn %a: i1) {\n}\n}",
        "scf.forall (%a, %b) in (4, 4) {\nreturn %a\n}",
    ],
)
def test_arguments_are_found_in_text_that_no_printer_wrote(text):
    assert not edited(text, "%a", "%renamed")
    assert edited(text, "return %a", "return %b")


def test_names_that_are_undefined_or_defined_twice_are_compared_as_written():
    assert edited("t.use(%a: i1)", "%a", "%b")
    assert compare("%a = t.x\n%a = t.y\nt.use %a", "%a = t.x\n%b = t.y\nt.use %a")


def test_what_looks_like_a_location_in_a_string_is_text():
    assert edited('t.print "at loc(unknown)" loc(#loc1)', "unknown", "#x")


def test_llvm_ir_is_compared_without_its_numbering():
    text = """
        define i64 @f(i64 %0, i64 %1) {
          br label %3, !dbg !7
        3:                                ; preds = %2
          %4 = sub i64 %0, %1
          ret i64 %4
        }
        !7 = !DILocation(line: 1)
    """
    assert not compare(
        text, text.replace("3", "8").replace("%4", "%9").replace("!7", "!5"), LLVM_IR
    )
    assert titles(edited(text, "i64 %0, %1", "i64 %1, %0", LLVM_IR)) == ["1 x sub rewired"]


def test_in_assembly_labels_are_names_and_registers_are_not():
    text = ".LBB0_1:  # loop\n\taddq\t$1, %rax\n\tjmp\t.LBB0_1\n"
    assert not edited(text, "LBB0_1", "LBB0_9", ASSEMBLY)
    assert changes(edited(text, "%rax", "%rbx", ASSEMBLY)) == [("changed", ["rax"], ["rbx"])]


def test_without_origins_neighbours_make_a_rewrite():
    text = "%a = t.in\n%b = torch.aten.tanh %a\nt.out %b\n%c = torch.aten.tanh %a\nt.out %c"
    assert titles(edited(text, "torch.aten", "tosa")) == [
        "2 x aten.tanh -> tosa.tanh",
        "2 x t.out rewired",
    ]


def test_every_real_snapshot_is_read_as_the_run_shows_and_counts_it(mlp_run):
    for step in mlp_run.steps:
        listing = Listing(step.ir)
        assert listing.lines == strip_locations(step.ir).removesuffix("\n").split("\n")
        assert listing.op_counts == step.op_counts
        assert not listing.scopes.irregular.any()


def test_a_pass_that_renumbers_everything_shows_only_what_it_did(mlp_run):
    step = mlp_run.step("torch-finalizing-backend-type-conversion")
    diff = comparing.diff(mlp_run.steps[step.index - 1], step)
    removed = {diff.before.ops[row.before] for row in diff.changes if row.after is None}
    assert removed == {"torch_c.from_builtin_tensor", "torch_c.to_builtin_tensor"}
    assert {rewrite.kind for rewrite in summarise(diff).rewrites} == {"removed", "rewired"}
    assert diff.counts["removed"] == mlp_run.steps[step.index - 1].ops - step.ops
    for row in diff.changes:
        if row.change == "changed":
            sources = diff.before.producers(row.before)
            assert removed & {diff.before.ops[source] for source in sources}


def test_two_stages_are_summed_up_by_origin(mlp_run):
    summary = summarise(comparing.diff(mlp_run.step("torch-backend"), mlp_run.step("tosa")))
    tanh = next(each for each in summary.rewrites if "tosa.tanh" in each.after)
    assert tanh.title == "2 x aten.tanh -> tosa.tanh"
    assert [mlp_run.origins[each].op for each in tanh.origins] == ["torch.aten.tanh"] * 2
    torch = next(count for count in summary.dialects if count.name == "torch")
    assert torch.before > torch.after == 0


def test_a_missing_file_is_named():
    with pytest.raises(mlirinspect.InputError, match=r"cannot read nothing\.mlir"):
        comparing.diff("nothing.mlir", "nothing.mlir")


def test_an_edit_to_one_of_two_equal_stretches_shows_there_alone():
    def text(first_type):
        lines = ["func.func @f(%a: i64) {"]
        for name, type_ in (("x", first_type), ("y", "i64")):
            lines += [f"%{name} = my.mul %a : {type_}", f"%{name}1 = my.add %{name} : i64"]
            lines += [f"%{name}2 = my.load %{name}1 : i64"]
        return "\n".join([*lines, "my.fence", "}"])

    diff = Diff(Listing(text("i64")), Listing(text("i7")))
    assert diff.changes == [("changed", 1, 1)]
