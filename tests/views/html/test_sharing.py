"""A report can be attached to a public issue, and opened by a stranger."""

import functools
import http.server
import shlex
import shutil
import sys
import threading
from pathlib import Path

import pytest
import zstandard
from playwright.sync_api import expect

import mlirinspect
from mlirinspect.views.html import write_comparison
from mlirinspect.views.html.privacy import without_local_paths
from tests.support import CASES, cli
from tests.views.html.browsing import everything_in, go

TAG = "<img src=x onerror=alert(1)>"
MARKUP = f"</script><!--<script>{TAG}{{{{7*7}}}}&lt;"

MODEL = f'''\
import torch
from torch import nn


class Shift(nn.Module):
    def forward(self, x):
        return torch.roll(x, 1, 0)  # {MARKUP}


def build():
    model = nn.Sequential()
    model.add_module("{MARKUP}", Shift())
    return model, (torch.randn(4),)
'''

IR = f"""\
func.func @main(%x: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32>
    attributes {{note = "{MARKUP}", weights = "/home/ada/secret/model.bin"}} {{
  %0 = torch.operator "{MARKUP}"(%x) : (!torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32>
  return %0 : !torch.vtensor<[2],f32>
}}
"""


def text_of_each_view(visit, file, query=""):
    page, texts = visit(file), {}
    for view in [tab.get_attribute("data-view") for tab in page.locator(".tabs a").all()]:
        texts[view] = go(page, f"#{view}?{query}").locator(f"#{view}").text_content()
        expect(page.locator("img")).to_have_count(0)
    expect(page.locator(".identity strong")).to_contain_text(TAG)
    return texts


def test_markup_in_names_paths_and_python_stays_text(visit, tmp_path):
    file = tmp_path / f"{TAG}.py"
    file.write_text(MODEL)
    run = mlirinspect.lower(file)
    texts = text_of_each_view(visit, run.report, f"step=0&line=5&layer={TAG}")
    assert f"Layer{MARKUP}" in texts["overview"]
    assert f"# {MARKUP}" in texts["overview"]
    assert f"{TAG}.py:7" in texts["ir"]
    assert f"# {MARKUP}" in texts["lineage"]


def test_markup_in_ir_and_messages_stays_text(visit, tmp_path):
    file = tmp_path / f"{TAG}.mlir"
    file.write_text(IR)
    run = mlirinspect.lower(file)
    assert TAG in run.failure.message
    texts = text_of_each_view(visit, run.report, f"q={TAG}")
    assert f'torch.operator "{MARKUP}"' in texts["overview"]
    assert f'note = "{MARKUP}"' in texts["ir"]
    assert "/home/ada" not in everything_in(run.report)

    other = mlirinspect.lower(file, to="torch")
    texts = text_of_each_view(visit, write_comparison(other, run, tmp_path / "two.html"), "mode=ir")
    assert f'note = "{MARKUP}"' in texts["ir"]


def test_a_report_holds_no_weights_and_no_absolute_paths(mlp_run, failed_run):
    assert "dense_resource<" in everything_in(mlp_run.report)
    for run in (mlp_run, failed_run):
        text = everything_in(run.report)
        for private in ("dialect_resources", str(run.path.parent), sys.prefix, str(Path.home())):
            assert private not in text


def test_the_small_weights_that_an_earlier_release_stored_stay_out(failed_run, copy_of):
    run, weight = copy_of(failed_run), "dense<[0.31415, 0.27182]> : tensor<2xf32>"
    for snapshot in (run.path / "snapshots").iterdir():
        text = zstandard.decompress(snapshot.read_bytes()).decode()
        folded = text.replace("    return", f"    %w = arith.constant {weight}\n    return")
        snapshot.write_bytes(zstandard.compress(folded.encode()))
    for name in ("run.json", "steps.jsonl", "findings.json"):
        text = (run.path / name).read_text()
        (run.path / name).write_text(text.replace("failed to legalize", f"{weight} is refused"))
    manifest = (run.path / "run.json").read_text()
    (run.path / "run.json").write_text(manifest.replace(run.manifest.compiler, ""))
    run = mlirinspect.Run(run.path)
    assert "is refused" in run.failure.message and weight not in run.failure.message
    other = mlirinspect.lower(CASES / "tosa_roll.mlir", to="torch")
    both = write_comparison(other, run, Path("two.html"))
    for text in map(everything_in, (mlirinspect.write_report(run), both)):
        assert "0.31415" not in text
        assert "%w = arith.constant dense_resource<elided_" in text


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ('load("/home/ada/my models/a b.pt")', 'load("a b.pt")'),
        ("at /usr/lib/python3/dist-packages/torch/x.py:3", "at torch/x.py:3"),
        ("file:///Users/ada/m.py", "file://m.py"),
        ("C:\\Users\\ada\\m.py:3", "m.py:3"),
        ('x["a"]/data/y + total/var/2', 'x["a"]/data/y + total/var/2'),
        ('"/encoder/layer.0/Add"', '"/encoder/layer.0/Add"'),
    ],
)
def test_paths_are_shortened_and_code_is_left_alone(text, public):
    assert without_local_paths(text) == public


def test_no_source_leaves_out_the_python_but_keeps_its_places(visit, failed_run, copy_of):
    run = copy_of(failed_run)
    python = ("torch.roll(torch.tanh(x), 1, 1)", "self.second(self.first(x))", "class Shift")
    assert all(line in everything_in(run.report) for line in python)
    assert cli("report", run.path, "--no-source").returncode == 0
    assert not any(line in everything_in(run.report) for line in python)

    page = visit(run.report, "#overview?blocker=1")
    expect(page.locator("#culprit")).to_contain_text("shifty.py:7")
    page.locator("#culprit").get_by_role("link", name="Trace").click()
    expect(page.locator("#source-code .row:has(.linked) .number").first).to_have_text("7")


def test_a_run_remembers_no_source_until_it_is_told_otherwise(failed_run):
    line = "torch.roll(torch.tanh(x), 1, 1)"
    run = mlirinspect.lower(failed_run, diagnose=False)
    assert mlirinspect.pin(run, no_source=True, timeout=120).path == run.path
    mlirinspect.bisect(run, op="aten.roll")
    later = mlirinspect.lower(run, pipeline="linalg", to="linalg")
    cli("diff", failed_run.path, run.path, "--html", "both.html")
    cli("report", run.path)
    for page in (run.report, later.report, Path("both.html")):
        assert line not in everything_in(page)
    cli("report", run.path, "--source")
    assert line in everything_in(run.report)


def test_the_command_writes_the_same_report_from_the_run_alone(failed_run, copy_of, tmp_path):
    run = copy_of(failed_run)
    run.report.unlink()
    run.source_file.unlink()
    opener = tmp_path / "opener"
    opener.write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    opener.chmod(0o755)
    done = cli("report", run.path, "--open", env={"BROWSER": str(opener)})
    assert (done.returncode, done.stdout) == (0, f"report: {run.report}\n")
    assert run.report.read_bytes() == failed_run.report.read_bytes()
    assert (tmp_path / "opened").read_text().strip() == run.report.as_uri()


def test_a_folder_that_is_no_run_is_bad_input(tmp_path):
    done = cli("report", tmp_path)
    assert done.returncode == 2
    assert "is not a run" in done.stderr


@pytest.fixture
def serve():
    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    handler = functools.partial(Quiet, directory=Path.cwd())
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield lambda file: f"http://127.0.0.1:{server.server_port}/{file}"
        server.shutdown()


def test_away_from_its_run_a_page_names_the_source(visit, serve):
    shutil.copy(CASES / "tosa_roll.mlir", "roll.mlir")
    run = mlirinspect.lower("roll.mlir", to="tosa", output="run")
    Path("inbox").mkdir()
    for file in (Path(shutil.copy(run.report, "inbox")), serve("run/report.html")):
        shown = visit(file).locator("#next")
        expect(shown.locator("pre")).to_have_text(
            ["mlirinspect lower roll.mlir --pipeline linalg", "mlirinspect fix roll.mlir --to tosa"]
        )
        expect(shown).to_contain_text("needs roll.mlir")
    assert cli(*shlex.split(shown.locator("pre").first.inner_text())[1:]).returncode == 0


def test_without_a_source_to_name_it_says_what_is_needed(visit):
    cli("lower", "-", "--to", "tosa", "-o", "run", stdin=(CASES / "tosa_roll.mlir").read_text())
    shown = visit(Path(shutil.copy("run/report.html", "."))).locator("#next")
    expect(shown).to_contain_text("put the folder of its run in the place of RUN")
    expect(visit(Path("run/report.html")).locator("#next")).not_to_contain_text("RUN")
