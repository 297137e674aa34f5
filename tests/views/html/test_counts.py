"""The counts on every page are those of the JSON of the same run."""

import re
from collections import Counter
from itertools import groupby, pairwise

import pytest

from mlirinspect.compare import History, RunComparison
from mlirinspect.views.html import write_comparison
from mlirinspect.views.json.compare import comparison_json, diff_json
from mlirinspect.views.json.run import run_json
from mlirinspect.views.terminal.diff_text import comparison_lines
from tests.views.html.browsing import go, lines_of, press

RUNS = ["mlp_run", "failed_run", "dynamic_run"]


def numbers_in(text):
    found = re.findall(r"(?<![\w.-])\N{MINUS SIGN}?\d[\d,]*", text)
    return [int(each.replace(",", "").replace("\N{MINUS SIGN}", "-")) for each in found]


def numbers(page, selector):
    """Those of each element that matches."""
    return list(map(numbers_in, page.locator(selector).all_text_contents()))


def stages_in(data):
    return [list(steps) for _, steps in groupby(data["steps"], lambda step: step["stage"])]


@pytest.mark.parametrize("name", RUNS)
def test_the_overview(visit, request, name):
    run = request.getfixturevalue(name)
    data, page = run_json(run), visit(run.report)
    steps, blockers = data["steps"], data["blockers"]
    (summary,) = numbers(page, ".verdict > header p")
    assert summary[0] == steps[-1]["index"]
    if blockers:
        assert summary[-1] == len(blockers)
    else:
        assert summary[-2:] == [steps[0]["ops"], steps[-1]["ops"]]
    assert numbers(page, ".stage.lowered p") == [
        [stage[-1]["ops"], *[len(stage)] * bool(stage[0]["pass"])]
        for stage in stages_in(data)
        if not stage[-1]["failed"]
    ]
    assert numbers(page, ".blocker .count") == [[each["count"]] for each in blockers]
    for number, blocker in enumerate(blockers, 1):
        places = f"[data-blocker='{number}'] .places"
        assert sum(row[0] for row in numbers(page, f"{places} td.figure")) == blocker["count"]
        assert page.locator(f"{places} .place").count() == blocker["count"]


@pytest.mark.parametrize("name", RUNS)
def test_the_passes_and_the_list_of_steps(visit, request, name):
    run = request.getfixturevalue(name)
    steps, page = run_json(run)["steps"], visit(run.report, "#passes")
    growth = [new["ops"] - old["ops"] for old, new in zip(steps[:1] + steps, steps, strict=False)]
    rows = ".passes tbody tr:not(.group)"
    assert numbers(page, f"{rows} td:nth-child(1)") == [[step["index"]] for step in steps]
    assert numbers(page, f"{rows} td:nth-child(4)") == [[step["ops"]] for step in steps]
    assert numbers(page, f"{rows} td:nth-child(5)") == [[each] * bool(each) for each in growth]
    assert numbers(page, "#passes .tip b:nth-child(2)") == [[step["ops"]] for step in steps]
    idle = [
        step for step in steps if not (step["changed"] or step["failed"] or step["diagnostics"])
    ]
    assert numbers(page, "#passes label") == [[len(idle)]]
    assert numbers(page, "#step-list small:last-child") == [[each] * bool(each) for each in growth]


def assert_shows(page, diff):
    data = diff_json(diff, stat=True)
    assert numbers(page, "#rewrite-count") == [[len(data["rewrites"])]]
    assert numbers(page, "#rewrites .times") == [[each["count"]] for each in data["rewrites"]]
    for change, count in data["counts"].items():
        shown = numbers(page, f"#tally .{change}")
        assert [abs(each[0]) for each in shown] == [count] * bool(count)


def test_the_diffs_of_passes_and_of_stages(visit, mlp_run):
    page, history = visit(mlp_run.report), History(mlp_run)
    ends = [mlp_run.steps[stage[-1]["index"]] for stage in stages_in(run_json(mlp_run))]
    for step in [step for step in mlp_run.steps[1:] if step.changed][::3]:
        go(page, f"#ir?step={step.index}&mode=unified")
        assert numbers(page, "#step-facts")[0][:2] == [step.index, step.ops]
        assert_shows(page, history.diff(mlp_run.steps[step.index - 1], step))
    for old, new in zip(ends, ends[1:] + ends[-1:], strict=True):
        old = ends[0] if old is new else old
        go(page, f"#ir?step={new.index}&from={old.index}")
        wanted = [old.index, new.index, new.index - old.index, old.ops, new.ops]
        assert numbers(page, "#step-facts") == [wanted]
        assert_shows(page, history.diff(old, new))


def test_the_diffs_of_llvm_ir_and_assembly_add_up_to_their_counts(visit, mlp_in_assembly):
    page = visit(mlp_in_assembly.report)
    for old, new in pairwise(mlp_in_assembly.steps[-4:]):
        go(page, f"#ir?step={new.index}&mode=unified")
        assert numbers(page, "#step-facts")[0][1] == new.ops
        [[added], [removed]] = numbers(page, "#tally :is(.added, .removed)")
        assert old.ops + added + removed == new.ops


def test_a_search_counts_its_matches(visit, mlp_run):
    counts = [count for line in lines_of(mlp_run.steps[0]) if (count := line.count("vtensor"))]
    page = visit(mlp_run.report, "#ir?step=0&mode=ir&q=vtensor")
    press(page, "n")
    assert numbers(page, "#stops output") == [[counts[0] + 1, sum(counts[:2]), sum(counts)]]


def test_the_lineage(visit, dynamic_run):
    page = visit(dynamic_run.report, "#lineage?layer=1")
    by_layer = Counter(origin.module for origin in dynamic_run.origins if origin.module)
    assert numbers(page, "#layers small") == [[count] for count in by_layer.values()]
    assert numbers(page, "#following .muted") == [[by_layer["1"]]]
    assert numbers(page, ".stage-pane output")[0][0] == by_layer["1"]


def test_two_runs(visit, mlp_run, mlp_through_linalg, tmp_path):
    runs = {"before": mlp_run, "after": mlp_through_linalg}
    comparison = RunComparison(*runs.values())
    pairs = comparison_json(comparison)["steps"]
    page = visit(write_comparison(*runs.values(), tmp_path / "two.html"))
    shared = [pair for pair in pairs if None not in (pair["before"], pair["after"])]
    alike = sum(pair["same"] for pair in shared)
    alone = [sum(pair[other] is None for pair in pairs) for other in ("after", "before")]
    assert alike < sum(pair["same"] for pair in pairs)
    assert numbers(page, ".verdict > header p") == [
        [alike, len(pairs), len(shared) - alike, *alone]
    ]
    (said,) = (line.plain for line in comparison_lines(comparison) if "agree" in line.plain)
    assert f"They agree on the {alike} steps" in said
    for column, (side, run) in enumerate(runs.items(), 3):
        assert numbers(page, f".passes td:nth-child({column})") == [
            [] if pair[side] is None else [pair[side], run.steps[pair[side]].ops] for pair in pairs
        ]
        assert numbers(page, f"#step-list a small:nth-child({column - 2})") == [
            [pair[side]] * (pair[side] is not None) for pair in pairs if not pair["same"]
        ]
    assert page.locator("#step-list .columns small").all_text_contents() == ["first", "second"]

    # A pass that only one run has shows what it did there.
    step = mlp_run.step("convert-torch-to-tosa")
    previous = mlp_run.steps[step.index - 1]
    go(page, f"#ir?step={[pair['before'] for pair in pairs].index(step.index)}")
    assert numbers(page, "#step-facts") == [[step.index, previous.ops, step.ops]]
    assert_shows(page, History(mlp_run).diff(previous, step))


def test_a_sweep(visit, nightly):
    sweep, data = nightly
    page = visit(sweep.index)
    statuses = Counter(each["status"] for each in data["results"])
    assert numbers(page, "h1") == [[statuses["lowered"], statuses.total()]]
    assert numbers(page, ".verdict > header p")[0][:2] == [len(data["blockers"]), statuses["error"]]
    assert numbers(page, "#blockers .tally b") == [
        [len(each[count])] for each in data["blockers"] for count in ("blocks", "unblocks")
    ]
