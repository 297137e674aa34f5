"""A page that was copied or is served suggests only what works from there."""

import functools
import http.server
import shlex
import shutil
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

import mlirinspect
from tests.support import CASES, cli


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
        expect(shown.locator("pre")).to_have_text("mlirinspect lower roll.mlir --pipeline linalg")
        expect(shown).to_contain_text("needs roll.mlir")
    assert cli(*shlex.split(shown.locator("pre").inner_text())[1:]).returncode == 0


def test_without_a_source_to_name_it_says_what_is_needed(visit):
    cli("lower", "-", "--to", "tosa", "-o", "run", stdin=(CASES / "tosa_roll.mlir").read_text())
    shown = visit(Path(shutil.copy("run/report.html", "."))).locator("#next")
    expect(shown).to_contain_text("put the folder of its run in the place of RUN")
    expect(visit(Path("run/report.html")).locator("#next")).not_to_contain_text("RUN")
