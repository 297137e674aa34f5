"""What lies around a report: its run's folder and, in a sweep, the index and the fixed run.

Pages get copied and served, and hold no path. So a page knows only the end of its own, such as
`runs/bert/tosa`, and surroundings.js compares that with its address.
"""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from markupsafe import Markup

from mlirinspect.files import write_atomically
from mlirinspect.run import Run, format, is_run
from mlirinspect.run.sweep_layout import INDEX, failed_beside, fixed_beside, place_in_sweep

_START = '<nav id="surroundings"'


def surroundings(run: Run) -> Markup:
    """Render the one line of a page that depends on where its run lies."""
    folder = run.path.resolve()
    place = place_in_sweep(folder)
    links = Markup("").join(
        Markup('<a class="button" href="{}">{}</a>').format(quote(target), name)
        for name, target in (_links(run, folder) if place else ())
    )
    home = quote(place.as_posix() if place else folder.name, errors="replace")
    return Markup(_START + ' aria-label="Other pages" data-home="{}">{}</nav>').format(home, links)


def update_surroundings(folder: Path) -> None:
    """Tell the report of a run that has moved where it is now, without rendering it all again."""
    run = Run(folder)
    if run.report.is_file():
        before, start, rest = run.report.read_bytes().partition(_START.encode())
        if start:
            line = surroundings(run).encode()
            write_atomically(run.report, (before, line, rest.partition(b"</nav>")[2]))


def _links(run: Run, folder: Path) -> Iterator[tuple[str, str]]:
    yield "Sweep", f"../../../{INDEX}"
    other = failed_beside(folder) if run.fix else fixed_beside(folder)
    if other != folder and is_run(other):
        failed, fixed = (Run(other), run) if run.fix else (run, Run(other))
        # A fixed run that is the older one was left there by an earlier sweep.
        if failed.manifest.created <= fixed.manifest.created:
            name = "Without workarounds" if run.fix else "With workarounds"
            yield name, f"../{other.name}/{format.REPORT}"
