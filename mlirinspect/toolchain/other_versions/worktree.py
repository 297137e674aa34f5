"""A second work tree of the user's checkout, so that theirs stays as it is."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

from mlirinspect.errors import SetupError
from mlirinspect.files import decode
from mlirinspect.wording import first_line

_GITLINK = "160000"
_NAME_A_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class GitError(Exception):
    """Git failed, and the message has its words."""


def git(folder: Path, *arguments: str | Path) -> str:
    """Run git without the checkout's hooks, and in that folder whatever $GIT_DIR says."""
    if not shutil.which("git"):
        raise SetupError("--commits needs git, which is not installed", "Install it.")
    done = subprocess.run(
        ["git", "-c", f"core.hooksPath={os.devnull}", *arguments],
        cwd=folder,
        env={name: value for name, value in os.environ.items() if name not in _NAME_A_REPOSITORY},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if done.returncode:
        raise GitError(first_line(decode(done.stderr)))
    return decode(done.stdout).removesuffix("\n")


def check_out(checkout: Path, commit: str, worktree: Path) -> None:
    """Bring the work tree to a commit. What was built there stays, for the next build to reuse.

    Each submodule that the checkout has initialised gets a work tree of its own, so that LLVM is
    neither downloaded nor cloned again.
    """
    if lock := _index_lock(worktree):
        # A git that was killed leaves its lock, and nobody else works in this tree.
        lock.unlink(missing_ok=True)
        git(worktree, "checkout", "-q", "--force", "--no-recurse-submodules", "--detach", commit)
    else:
        shutil.rmtree(worktree, ignore_errors=True)
        # Forced twice, since git may remember a work tree here, and have it locked.
        git(checkout, "worktree", "add", "--quiet", "-f", "-f", "--detach", worktree, commit)
    for path, pinned in _submodules(worktree).items():
        if (checkout / path / ".git").exists():
            try:
                git(checkout / path, "cat-file", "-e", pinned)
            except GitError:
                fetch = f"git -C {checkout / path} fetch origin {pinned}"
                raise GitError(f"{path} lacks the commit that is pinned; run `{fetch}`") from None
            check_out(checkout / path, pinned, worktree / path)


def remove(checkout: Path, worktree: Path) -> None:
    """Delete the work tree, and have the checkout and its submodules forget it."""
    if (worktree / ".git").exists():
        for path in _submodules(worktree):
            if (checkout / path / ".git").exists():
                remove(checkout / path, worktree / path)
        git(checkout, "worktree", "remove", "-f", "-f", worktree)


def _index_lock(worktree: Path) -> Path | None:
    """Return None if there is no work tree, or if the checkout has forgotten it."""
    with contextlib.suppress(GitError):
        if (worktree / ".git").exists():
            return worktree / git(worktree, "rev-parse", "--git-path", "index.lock")
    return None


def _submodules(worktree: Path) -> dict[str, str]:
    """Map the path of each submodule to the commit that is pinned."""
    entries = (each.partition("\t") for each in git(worktree, "ls-files", "-sz").split("\0"))
    return {path: about.split()[1] for about, _, path in entries if about.startswith(_GITLINK)}
