"""How large the HTML report is, and how soon it shows in Chromium.

    python benchmarks/report.py [RUN...]

Without runs, it lowers distilgpt2 and SmolLM2-135M first. The yardstick is the time that the same
browser takes to show the run's largest step as a plain text file, and no view may take longer.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import MLIRINSPECT, Targets
from playwright.sync_api import sync_playwright

from mlirinspect import Run
from mlirinspect.ir.text import strip_locations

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
    }
    for name, (place, selector) in views.items():
        url = run.report.resolve().as_uri() + place
        seconds = seconds_to_show(page, url, f"[aria-busy=false] {selector}")
        targets.at_most(f"  {name}", seconds, yardstick, 1)


def lowered(model, scratch):
    folder = scratch / model.rpartition("/")[2]
    subprocess.run([*MLIRINSPECT, "lower", model, "-o", folder], check=True, capture_output=True)
    return folder


def main():
    program = shutil.which("chromium") or sys.exit("This benchmark needs chromium on the PATH.")
    targets = Targets()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        scratch = Path(folder)
        runs = [Run(path) for path in sys.argv[1:] or [lowered(each, scratch) for each in MODELS]]
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(120_000)
        for run in runs:
            measure(run, page, scratch, targets)
    targets.exit()


if __name__ == "__main__":
    main()
