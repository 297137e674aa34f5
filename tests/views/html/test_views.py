"""The passes, IR and lineage views of a model that lowers."""

import re

import pytest
from playwright.sync_api import expect

from mlirinspect.compare import History
from tests.views.html.browsing import go, line_with, lines_of, press, settle


def test_the_verdict_names_the_last_stage_and_each_stage_opens_its_ir(visit, mlp_run):
    page = visit(mlp_run.report)
    expect(page.locator("h1")).to_have_text("mlp lowers to llvm")
    stages = page.locator(".stage.lowered .name")
    expect(stages).to_have_text(["torch", "torch-backend", "tosa", "linalg", "llvm"])
    stages.nth(2).click()
    expect(page.locator("#step-facts")).to_contain_text(f"step {mlp_run.step('tosa').index} ")
    expect(page.locator("#code")).to_contain_text("tosa.const")


def test_passes_that_changed_nothing_are_folded_away(visit, mlp_run):
    page = visit(mlp_run.report, "#passes")
    names = page.locator(".pass-name a:visible")
    expect(names).to_have_text([step.title for step in mlp_run.steps if step.changed])
    page.get_by_label("that changed nothing").check()
    settle(page).reload()
    expect(names).to_have_text([step.title for step in mlp_run.steps])


def test_a_click_in_the_chart_opens_the_step(visit, mlp_run):
    step = mlp_run.step("tosa-to-linalg")
    page = visit(mlp_run.report, "#passes")
    column = page.locator("#passes .column").nth(step.index)
    column.hover()
    linalg_ops = sum(count for op, count in step.op_counts.items() if op.startswith("linalg."))
    expect(column.locator(".tip")).to_contain_text(f"linalg{linalg_ops}")
    column.click()
    expect(page.locator("#step-title")).to_have_text("tosa-to-linalg")


@pytest.mark.parametrize("width", [1400, 420])
def test_only_rows_in_view_are_drawn_and_they_hold_the_real_text(visit, mlp_run, width):
    step = max(mlp_run.steps, key=lambda step: step.ops)
    lines = lines_of(step)
    page = visit(mlp_run.report, f"#ir?step={step.index}&mode=ir&line=1000", width=width)
    expect(page.locator(".cursor")).to_be_in_viewport()
    drawn = page.locator("#code .row").evaluate_all(
        "rows => rows.map(it => [+it.firstChild.textContent, it.lastChild.lastChild.textContent])"
    )
    assert 10 < len(drawn) < 100
    assert all(text == lines[number - 1] for number, text in drawn)
    assert page.locator("#code").evaluate("code => code.scrollWidth <= code.clientWidth")

    page.locator("#code").evaluate("code => code.scrollTo(0, code.scrollHeight)")
    last = len("\n".join(lines).removesuffix("\n").split("\n"))
    expect(page.locator(f"#code .number[data-line='{last - 1}']")).to_be_in_viewport()


@pytest.mark.parametrize("mode", ["split", "unified"])
def test_the_diff_shows_the_lines_that_compare_found_and_folds_the_rest(visit, mlp_run, mode):
    step = mlp_run.step("torch-finalizing-backend-type-conversion")
    diff = History(mlp_run).diff(mlp_run.steps[step.index - 1], step)
    page = visit(mlp_run.report, f"#ir?step={step.index}&mode={mode}", height=2400)
    old = [diff.before.lines[row.before] for row in diff.changes if row.before is not None]
    new = [diff.after.lines[row.after] for row in diff.changes if row.after is not None]
    assert page.locator(".cell.removed code").all_text_contents() == old
    assert page.locator(".cell.added code").all_text_contents() == new
    expect(page.locator(".cell.added .t-word").first).to_have_text("%arg0")
    expect(page.locator("#rewrites")).to_contain_text("torch_c.to_builtin_tensor removed")

    folds = page.locator(".fold")
    before = folds.count()
    folds.last.click()
    expect(folds).to_have_count(before - 1)
    press(page, "e")
    expect(folds).to_have_count(0)


def test_any_two_stages_stand_side_by_side_with_each_op_beside_what_it_became(visit, mlp_run):
    page = visit(mlp_run.report, "#passes")
    page.locator(".group", has_text=re.compile(r"^\s*tosa")).get_by_text(
        "torch", exact=True
    ).click()
    expect(page.locator("#rewrites")).to_contain_text("2×aten.tanh→tosa.tanh")  # noqa: RUF001
    page.get_by_label("Search this step").fill("aten.tanh")
    expect(page.locator(".row:has(.cursor)")).to_contain_text(re.compile("aten.tanh.*tosa.tanh"))
    page.get_by_label("against").select_option(str(mlp_run.step("torch-backend").index))
    expect(page).to_have_url(re.compile(f"from={mlp_run.step('torch-backend').index}"))


def test_search_goes_through_the_matches(visit, mlp_run):
    step = mlp_run.step("linalg")
    found = [line for line in lines_of(step) if "math.tanh" in line]
    page = visit(mlp_run.report, f"#ir?step={step.index}&mode=ir")
    press(page, "/")
    page.keyboard.type("MATH.tanh")
    expect(page.locator("#stops")).to_have_text(f"1 of {len(found)} matches")
    expect(page.locator(".cursor .t-match")).to_have_text("math.tanh")
    press(page, "Enter")
    expect(page.locator(".cursor code")).to_have_text(found[1])
    expect(page.locator(".cursor")).to_be_in_viewport()
    page.get_by_label("Search this step").fill("no such text")
    expect(page.locator("#stops")).to_have_text("0 matches")


def test_a_value_is_marked_in_its_own_region_only(visit, mlp_run):
    step = mlp_run.step("linalg")
    line = line_with(step, "math.tanh %in")
    assert sum("(%in: " in text for text in lines_of(step)) > 5
    page = visit(mlp_run.report, f"#ir?step={step.index}&mode=ir&line={line}")
    page.locator(".cursor [data-value='%in']").click()
    expect(page.locator(".about-value")).to_have_text(f"%indefined on line {line - 1}1 use:{line}")
    expect(page.locator(".t-definition")).to_have_count(1)
    expect(page.locator(".t-use")).to_have_count(1)


@pytest.mark.parametrize("name", ["linalg", "convert-linalg-to-loops", "llvm"])
def test_the_page_finds_the_definitions_that_the_listing_finds(visit, mlp_run, name):
    listing = History(mlp_run).listing(mlp_run.step(name))
    found = visit(mlp_run.report).evaluate(
        """async (lines) => {
          const { traceValue, valuesIn } = await import("report/steps/values.js");
          return lines.map((text, line) => valuesIn(text, "mlir").map((value) =>
            traceValue({ lines, language: "mlir" }, line, value.name).definition?.line));
        }""",
        listing.lines,
    )
    for line, definitions in enumerate(found):
        assert set(definitions) - {line} == set(listing.producers(line)) - {line}, listing.lines[
            line
        ]


def test_a_line_has_a_url_that_survives_reload_and_the_back_button(visit, mlp_run):
    page = visit(mlp_run.report)
    page.get_by_role("link", name="IR", exact=True).click()
    page.locator("#code .number", has_text=re.compile("^12$")).click()
    page.locator("#step-list").get_by_text("convert-torch-to-tosa").click()
    expect(page.locator("#step-title")).to_have_text("convert-torch-to-tosa")
    page.go_back()
    for _ in ("back", "reloaded"):
        expect(page.locator(".cursor code")).to_have_text(lines_of(mlp_run.steps[0])[11])
        page.reload()
    page.go_back()
    page.go_back()
    expect(page.locator("h1")).to_be_visible()


def test_a_mangled_url_still_shows_a_view(visit, mlp_run):
    page = visit(mlp_run.report, "#nowhere")
    expect(page.locator("h1")).to_be_visible()
    for place in (
        "#ir?step=999&line=-4&mode=x&from=y",
        "#ir?step=9&line=99999&side=left&value=%",
        "#ir?step=0&line=length&value=%25none",
        "#lineage?op=x,99999&steps=-1,length,map&pane=0&at=99999",
        "#lineage?file=__proto__&line=x&layer=constructor",
    ):
        expect(go(page, place).locator(".view:visible .row").first).to_be_attached()
        expect(page.locator("#problem")).to_be_hidden()


def test_the_keyboard_reaches_steps_lines_values_and_lineage(visit, mlp_run):
    page = visit(mlp_run.report)
    press(page, "3", "]")
    expect(page.locator("#step-title")).to_have_text(mlp_run.steps[1].title)
    press(page, "u", "n")
    expect(page.locator(".cursor")).to_have_class(re.compile("added|removed"))
    press(page, "[", "i")
    line = int(page.locator(".cursor").get_attribute("data-line"))
    press(page, "j", "j", "ArrowDown", "k", "v")
    expect(page.locator(".cursor code")).to_have_text(lines_of(mlp_run.steps[0])[line + 2])
    expect(page.locator(".cursor .t-definition")).to_be_visible()
    press(page, "t")
    expect(page.locator("#following")).to_contain_text("1 imported op")
    press(page, "?")
    expect(page.locator("#help")).to_be_visible()


def test_a_step_downloads_as_its_text(browser, visit, mlp_run):
    if browser.browser_type.name != "chromium":
        pytest.skip("Firefox saves the file, but Playwright does not hear of it")
    page = visit(mlp_run.report, "#ir?step=1")
    with page.expect_download() as started:
        page.get_by_label("Download this IR").click()
    assert started.value.path().read_text() == "\n".join(lines_of(mlp_run.steps[1])).strip() + "\n"


def test_lineage_follows_a_python_line_a_layer_and_an_op(visit, mlp_run):
    page = visit(mlp_run.report, "#lineage")
    expect(page.locator(".stage-pane h2")).to_have_text(["torch", "tosa", "linalg", "llvm"])
    became = page.locator(".stage-pane output")

    page.locator("#source-code .cell", has_text="torch.tanh(").click()
    expect(became).to_contain_text(["2 torch.aten.tanh", "2 tosa.tanh", "2 math.tanh", "llvm."])

    page.locator("#layers a[title='1.linear']").click()
    expect(became.nth(1)).to_contain_text("1 tosa.matmul")
    expect(became.nth(1)).not_to_contain_text("tanh")

    page.locator(".stage-pane").nth(1).locator(".linked", has_text="tosa.matmul").click()
    settle(page).reload()
    expect(became.first).to_have_text(re.compile(r"^1 torch\.aten\.\w*mm$"))
    expect(page.locator("#layers [aria-current]")).to_have_attribute("title", "1.linear")
    expect(page.locator("#source-code .linked")).to_contain_text("self.linear(")

    loops = mlp_run.step("convert-linalg-to-loops")
    page.get_by_label("Step of pane 4").select_option(str(loops.index))
    expect(became.last).to_contain_text("scf.for")
