"""The HTML pages: each is one file that opens from the disk.

There is no build step, since an import map inlines the scripts as ES modules. Each snapshot and
diff is gzipped by itself, and unpacked when a view needs it. The screen is a function of one
state, of which the URL is a copy (`scripts/page/route.js`). A selection is a pair of positions in
the data, whichever rows are drawn (`scripts/code/selection.js`).
"""

from mlirinspect.views.html.comparison import write_comparison
from mlirinspect.views.html.page import render_report
from mlirinspect.views.html.steps.background import BackgroundPacker

__all__ = ["BackgroundPacker", "render_report", "write_comparison"]
