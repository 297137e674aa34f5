import os
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support import EXAMPLES, ROOT


def test_the_wheel_holds_all_that_it_needs_to_lower_and_report():
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", "dist", ROOT], check=True)
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        packed = set(wheel.namelist())
        wheel.extractall("site")
    data = [*(ROOT / "pipelines").rglob("*.toml")]
    data += [
        file
        for kind in ("j2", "js", "css", "pyi")
        for file in ROOT.glob(f"mlirinspect/**/*.{kind}")
    ]
    names = {
        "mlirinspect/" + file.relative_to(ROOT).as_posix().removeprefix("mlirinspect/")
        for file in data
    }
    assert names - packed == set()

    script = (
        "import sys, mlirinspect; run = mlirinspect.lower(sys.argv[1]);"
        "print(mlirinspect.__file__, run.status, run.report.is_file())"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, EXAMPLES / "view_inferred.mlir"],
        env=os.environ | {"PYTHONPATH": str(Path("site").resolve())},
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == [
        str(Path("site/mlirinspect/__init__.py").resolve()),
        "lowered",
        "True",
    ]
