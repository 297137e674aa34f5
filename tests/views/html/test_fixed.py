"""The pages of `fix` and `check`, and how the Model view colours what they found."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

import mlirinspect
from tests.views.html.browsing import click, press
from tests.views.html.conftest import TWO_BLOCKERS


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fixed")
    (folder / "shifty.py").write_text(TWO_BLOCKERS.replace("-counts", "counts"))
    return mlirinspect.fix(folder / "shifty.py", output=folder / "run")


def test_a_workaround_has_the_patterns_reason_and_all_its_places(visit, fixed, failed_run):
    entry = visit(fixed.report).locator("#workarounds details").first
    expect(entry.locator(".briefly").first).to_contain_text(failed_run.blockers[0].reasons[0].text)
    expect(entry.locator(".count")).to_have_text("2 places")
    expect(entry.locator(".where")).to_contain_text("2 calls on this line")
    click(entry.locator("summary"))
    expect(entry.locator(".layer:visible")).to_have_text(["first", "second"])


def test_the_page_says_what_was_proved_and_its_python_runs(visit, fixed):
    page = visit(fixed.report)
    expect(page.locator("#proof dt")).to_have_text(["Ops", "Model", "Script", "Not covered"])
    expect(page.locator("#proof")).to_contain_text(fixed.fix.checked_on[-1])
    usage = page.locator("#usage pre").first.inner_text()
    model = (fixed.path.parent / "shifty.py").read_text()
    script = f"{model}\nmodel, args = build()\n{usage}\nassert 'tosa.tanh' in str(module)"
    subprocess.run([sys.executable, "-c", script], cwd=fixed.path, check=True)


def test_the_model_shows_where_a_workaround_is_and_leads_back_to_it(visit, fixed):
    page = visit(fixed.report, "#overview?workaround=1")
    click(page.get_by_role("link", name="Show in the model"))
    expect(page.locator("#colour")).to_have_value("workarounds")
    expect(page.locator("[aria-expanded=true] > .title")).to_have_text(["first", "second"])
    expect(page.locator("#part .chip")).to_have_text("1 workaround")
    click(page.locator("#part").get_by_role("link", name="roll"))
    expect(page.locator("#workarounds details[open] h3")).to_contain_text("roll")


def test_the_model_is_coloured_by_a_checks_error(visit, mismatched):
    page = visit(mismatched.report, "#model?colour=own-error")
    worst = max(mismatched.check.errors, key=lambda point: point.own_error)
    expect(page.locator("#part h2")).to_have_text(mismatched.origins[worst.origin].op)
    shown = re.sub("[,\xd7]", "", page.locator("#part .chip").inner_text())
    assert float(shown) == pytest.approx(worst.own_error, rel=0.05)
    press(page, "e")
    wrong = {point.origin for point in mismatched.check.errors if point.own_error > 1}
    hot = page.locator(".part:not([data-heat='0'], [data-heat='1'])")
    expect(hot).to_have_count(len(wrong))


def test_a_model_that_was_not_run_is_not_called_proved(visit):
    Path("shifty.py").write_text(TWO_BLOCKERS.replace("-counts", "counts"))
    page = visit(mlirinspect.fix("shifty.py", to="tosa").report)
    expect(page.locator("#proof")).to_contain_text("was not shown to give the original's values")
