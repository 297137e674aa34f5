"""`recording`: makes a run of each call of torch-mlir in a block of code."""

import contextlib
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Unpack

from mlirinspect.integrations.inside.hooks import Hooks
from mlirinspect.integrations.recording import Recording, RecordingRequest
from mlirinspect.integrations.runs import make_runs
from mlirinspect.integrations.spool import calls_in
from mlirinspect.integrations.survivor import survivor
from mlirinspect.process import scratch_folder
from mlirinspect.process.ending import Ending
from mlirinspect.records.options import Options
from mlirinspect.records.origin import public_path
from mlirinspect.views.terminal.recording import brief_lines


@contextlib.contextmanager
def recording(
    *, capture_all: bool = False, diagnose: bool = True, **options: Unpack[Options]
) -> Iterator[Recording]:
    """The runs are there once the block ends. An exception that ends it gains their verdicts."""
    program = getattr(sys.modules["__main__"], "__file__", None)
    command = shlex.join(["mlirinspect", "record", public_path(program or "SCRIPT")])
    name = Path(program or "recording").stem.strip("_")
    request, result = RecordingRequest.checked(name, command, options, diagnose), Recording()
    with scratch_folder() as spool, survivor(spool, request):
        error = None
        try:
            with Hooks(spool, keep_all=capture_all):
                yield result
        except Exception as raised:
            error = raised
            raise
        finally:
            result.runs = make_runs(calls_in(spool), request, Ending("went on"))
            for run in result.failed if error else ():
                assert error
                error.add_note("\n".join(f"mlirinspect: {line}" for line in brief_lines(run)))
