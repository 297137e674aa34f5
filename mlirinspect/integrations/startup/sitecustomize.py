"""Starts the recorder in a script's process, and in the Python processes that the script starts.

`record` puts this folder on PYTHONPATH, where Python finds it as it starts. So the script is run
by Python itself, with its own `__main__`, arguments, tracebacks and exit.
"""

import contextlib
import importlib
import os
import sys
from pathlib import Path

sys.path[:] = [each for each in sys.path if Path(each) != Path(__file__).parent]

# The script may start another Python, which has no mlirinspect.
with contextlib.suppress(ImportError, SyntaxError, KeyError):
    from mlirinspect.integrations.inside.hooks import record_until_exit

    record_until_exit(os.environ["MLIRINSPECT_SPOOL"])

# This file hides any other of its name, which must still run.
_this = sys.modules.pop(__name__)
try:
    importlib.import_module(__name__)
except ModuleNotFoundError as _missing:
    if _missing.name != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, _this)
