"""Serves debuggers, which need a native program and no worker between them and the crash.

Without arguments it prints the path of the wheel's `torch-mlir-opt`. Given a repro, it runs the
embedded pipeline in this very process, for the passes that only the bindings have.
"""

import sys
from pathlib import Path

from mlirinspect.ir.text import embedded_pipeline
from mlirinspect.records.pipeline import parse_passes
from mlirinspect.toolchain import bundled_opt

if len(sys.argv) == 1:
    print(bundled_opt())
else:
    from mlirinspect.toolchain.bindings.tasks import load, pass_manager

    text = Path(sys.argv[1]).read_text(encoding="utf-8")
    module = load(text)
    for each in parse_passes(embedded_pipeline(text) or ""):
        pass_manager(each).run(module.operation)
