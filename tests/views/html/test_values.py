"""A value has the same definition and uses from wherever it is clicked."""

import re
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from mlirinspect.compare.history import read_step
from mlirinspect.ir.lines.listing import Listing
from tests.views.html.browsing import cell, click, line_with

# From each line, the line of the definition and then those of the uses.
TRACED_FROM = """async ([lines, language, name, starts]) => {
  const { traceValue } = await import("report/steps/values.js");
  return starts.map((line) => {
    const { definition, uses } = traceValue({ lines, language }, line, name);
    return [definition?.line, ...uses.map((use) => use.line)];
  });
}"""

REGIONS = """\
func.func @f(%n: index, %t: tensor<4xf32>, %z: tensor<f32>) {
  %0 = scf.while (%x = %n) : (index) -> index {
    %c = arith.cmpi ne, %x, %n : index
    scf.condition(%c) %x : index
  } do {
  ^bb0(%x: index):
    scf.yield %x : index
  }
  scf.parallel (%i, %j) = (%n, %n) to (%0, %0) step (%n, %n) {
    %c = arith.addi %i, %j : index
  }
  scf.forall (%i, %j) in (4, 4) {
    %c = arith.muli %j, %j : index
  }
  %1 = linalg.reduce ins(%t : tensor<4xf32>) outs(%z : tensor<f32>) dimensions = [0]
    (%in: f32, %init: f32) {
      %c = arith.addf %in, %init : f32
      linalg.yield %c : f32
    }
  return
}
"""


def assert_traced(page, listing, mention):
    """The reader of listings, which diffs rely on, says what is right."""
    scopes = listing.scopes
    same = np.flatnonzero(scopes.values == scopes.values[mention])
    same = sorted(same, key=lambda each: not scopes.defines[each])
    lines, line = scopes.mention_lines[same].tolist(), scopes.mention_lines[mention]
    names = listing.syntax.local_name.findall(listing.syntax.masked(listing.lines[line]))
    name = "%" * (listing.syntax.name == "llvm") + names[mention - scopes.first_mention[line]]
    starts = lines[:3] + lines[-3:]
    found = page.evaluate(TRACED_FROM, [listing.lines, listing.syntax.name, name, starts])
    assert found == [lines] * len(starts), name


def test_uses_are_the_same_from_each_occurrence(visit, mlp_in_assembly):
    page = visit(mlp_in_assembly.report)
    read = cache(lambda index: read_step(mlp_in_assembly.steps[index]))
    steps = [step.index for step in mlp_in_assembly.steps if step.changed]

    @settings(max_examples=80)
    @given(st.sampled_from(steps) | st.sampled_from(steps[-3:]), st.randoms(use_true_random=True))
    def holds(step, chance):
        listing = read(step)
        scopes = listing.scopes
        # LLVM's metadata has names too, but is no value.
        defined = np.flatnonzero(scopes.defines).tolist()
        values = [at for at in defined if listing.lines[scopes.mention_lines[at]][0] != "!"]
        assert_traced(page, listing, chance.choice(values))

    holds()


def test_the_arguments_of_every_form_of_region(visit, mlp_run):
    page, listing = visit(mlp_run.report), Listing(REGIONS)
    for mention in np.flatnonzero(listing.scopes.defines):
        assert_traced(page, listing, mention)


@pytest.mark.parametrize(
    ("step", "text", "name"),
    [("tosa-to-linalg", "^bb0(%in:", "%in"), ("llvm", "^bb2:", "^bb2")],
)
def test_a_click_on_a_definition_in_a_label_finds_its_use(visit, mlp_run, step, text, name):
    step = mlp_run.step(step)
    line = line_with(step, text)
    page = visit(mlp_run.report, f"#ir?step={step.index}&mode=ir&line={line}")
    click(cell(page, line).locator(f"[data-value='{name}']"))
    expect(page.locator(".about-value")).to_contain_text(f"defined on line {line:,}1 use:")


def test_a_branch_of_llvm_ir_leads_to_its_target(visit, mlp_in_assembly):
    step = mlp_in_assembly.step("translate-to-llvm-ir")
    line = line_with(step, "br label %")
    page = visit(mlp_in_assembly.report, f"#ir?step={step.index}&mode=ir&line={line}")
    target = cell(page, line).locator(".t-value")
    label = target.inner_text().removeprefix("%")
    click(target)
    click(page.locator("#status [data-use]").first)
    expect(page.locator(".cursor code")).to_have_text(re.compile(f"^{label}:"))
