"""The program that makes one run. A model's code runs here, so it may die in any way."""

import os
import pickle
import sys
import traceback
from pathlib import Path

from mlirinspect.api.verbs import lower
from mlirinspect.errors import MlirInspectError


def main() -> None:
    """Leaves a reply file, which is empty or says why there is no run. Without one, it died."""
    source, options, reply = pickle.load(sys.stdin.buffer)
    problem = ""
    try:
        lower(source, **options)
    except MlirInspectError as error:
        problem = str(error)
    except Exception as error:
        problem = f"a bug in mlirinspect: {error!r}\n{traceback.format_exc()}"
    Path(reply).write_text(problem, "utf-8", errors="replace")
    # A thread that the model left behind must not keep us, nor torch's slow teardown.
    os._exit(0)


if __name__ == "__main__":
    main()
