"""How large the HTML report is, and how soon it shows in Chromium.

    python -m benchmarks.speed.report [RUN...]

Without runs, it lowers distilgpt2 and SmolLM2-135M first. The yardstick is the time that the same
browser takes to show the run's largest step as a plain text file, and no view may take longer.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.measure import MLIRINSPECT, Targets
from mlirinspect import Run
from mlirinspect.ir.text import strip_locations
from mlirinspect.views import html

MODELS = ("hf:distilbert/distilgpt2", "hf:HuggingFaceTB/SmolLM2-135M")
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
REPEATS = 3
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
BYTES_OF_THE_MODEL = """document.getElementById(
  JSON.parse(document.getElementById("index").textContent).model.parts).textContent.length"""
HTML = Path(html.__file__).parent
MODEL_FILES = [*HTML.glob("scripts/model/*.js"), HTML / "styles" / "model.css"]
# In a fresh process, so that importing networkx and Graphviz counts.
PACKING = """
import gc, sys, time
from mlirinspect import Run
from mlirinspect.compare.history import read_step
import mlirinspect.views.html
run = Run(sys.argv[1]).loaded()
source = read_step(run.steps[0])
gc.disable()
start = time.process_time()
from mlirinspect.views.html.model.packing import pack_model
pack_model(run.name, source, run.origins)
print(time.process_time() - start)
"""


def seconds_to_show(page, url, selector):
    """From opening a URL until the selector has been painted: the median of a few tries."""
    times = []
    for _ in range(REPEATS):
        page.goto("about:blank")
        start = time.perf_counter()
        page.goto(url)
        page.wait_for_selector(selector, state="attached")
        page.evaluate(PAINTED)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(run, page, scratch, targets):
    largest = max(run.steps, key=lambda step: step.ops)
    plain = scratch / "largest.txt"
    plain.write_text(strip_locations(largest.ir))
    yardstick = seconds_to_show(page, plain.as_uri(), "pre")

    print(f"{run.name}: {len(run.steps)} steps, the largest of {largest.ops:,} ops")
    distinct = {step.snapshot: step for step in run.steps}.values()
    ir_size = sum(len(step.ir) for step in distinct)
    size = run.report.stat().st_size
    targets.at_most("  size, against its snapshots", size / 1e6, ir_size / 1e6, 0.33, "MB")
    views = {
        "first screen": ("", "h1"),
        "largest step": (f"#ir?step={largest.index}&mode=ir", "#code .row"),
        "its diff": (f"#ir?step={largest.index}&mode=split", "#code .row"),
        "lineage": ("#lineage", ".stage-pane:last-child .row"),
        "model": ("#model", ".part"),
    }
    for name, (place, selector) in views.items():
        url = run.report.resolve().as_uri() + place
        seconds = seconds_to_show(page, url, f"[aria-busy=false] {selector}")
        targets.at_most(f"  {name}", seconds, yardstick, 1)


def measure_model(run, page, lowering_seconds, targets):
    """The Model view's shares of the page's bytes and of the processor time of `lower`."""
    page.goto(run.report.resolve().as_uri())
    size = (
        page.evaluate(BYTES_OF_THE_MODEL) + sum(map(len, map(Path.read_bytes, MODEL_FILES))) * 4 / 3
    )
    targets.at_most(
        "  model, against the page", size / 1e6, run.report.stat().st_size / 1e6, 0.1, "MB"
    )
    done = subprocess.run(
        [sys.executable, "-c", PACKING, run.path], check=True, capture_output=True
    )
    if lowering_seconds:
        targets.at_most("  model, against lower", float(done.stdout), lowering_seconds, 0.05)
    else:
        print(f"  packing the model takes {float(done.stdout):.2f} processor seconds")


def lowered(model, scratch):
    """Return the run, and the processor seconds that making it took."""
    folder, before = scratch / model.rpartition("/")[2], sum(os.times()[2:4])
    subprocess.run([*MLIRINSPECT, "lower", model, "-o", folder], check=True, capture_output=True)
    return Run(folder), sum(os.times()[2:4]) - before


def main():
    program = shutil.which("chromium") or sys.exit("This benchmark needs chromium on the PATH.")
    targets = Targets()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        scratch = Path(folder)
        runs = [(Run(path), None) for path in sys.argv[1:]]
        runs = runs or [lowered(each, scratch) for each in MODELS]
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(120_000)
        for run, seconds in runs:
            measure(run, page, scratch, targets)
            measure_model(run, page, seconds, targets)
    targets.exit()


if __name__ == "__main__":
    main()
