"""The made-up checkout, and the lines that its comments mark."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.support import ROOT, need_program

CHECKOUT = ROOT / "tests" / "fixtures" / "checkout"


def marked(name, root=CHECKOUT):
    """Return "file:line" for the line that ends in `@name`."""
    [found] = [
        f"{file.relative_to(root).as_posix()}:{number}"
        for pattern in ("*.cpp", "*.py")
        for file in root.rglob(pattern)
        for number, line in enumerate(file.read_text().splitlines(), 1)
        if re.search(f"@{name}$", line)
    ]
    return found


def git(root, *arguments, day="2020-01-02"):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
    dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{day}T12:00:00Z")
    command = [need_program("git"), "-C", root, *identity, *arguments]
    return subprocess.check_output(command, env=os.environ | dates, text=True).strip()


def committed_copy():
    """Return a copy of the checkout that is a repository, and its commit."""
    root = Path(shutil.copytree(CHECKOUT, "torch-mlir")).resolve()
    git(root, "init", "-q")
    git(root, "add", ".")
    git(root, "commit", "-qm", "First")
    return root, git(root, "rev-parse", "HEAD")
