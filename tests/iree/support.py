import os
import subprocess
import sys
from pathlib import Path

VULKAN = "--iree-hal-target-device=vulkan"
KEEP_F64 = "--iree-input-demote-f64-to-f32=false"


def replayed(run, role):
    """Run the command of the first blocker's file, with IREE's own tools, as a maintainer would."""
    file = next(each for each in run.blockers[0].files if each.role == role)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        file.command,
        shell=True,
        cwd=(run.path / file.path).parent,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert "mlirinspect" not in file.command
    return done.returncode, done.stdout + done.stderr
