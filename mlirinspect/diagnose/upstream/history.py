"""What git knows of a checkout: its commit, and where a file of it can be linked to."""

import re
import shutil
import subprocess
from datetime import UTC, date, datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from mlirinspect.files import decode

_UPSTREAM = "llvm/torch-mlir"
_REMOTE = re.compile(r"^remote\.(\S+)\.url (.*)", re.MULTILINE)
_ON_GITHUB = re.compile(r"github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$")


class Commit(NamedTuple):
    hash: str
    day: date


class GitHistory:
    """Only commands that read objects are used, since others may start the checkout's hooks."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._published_texts: dict[str, str] = {}

    @cached_property
    def head(self) -> Commit | None:
        if not (words := self._git("rev-list", "--timestamp", "-1", "HEAD", "--").split()):
            return None
        return Commit(words[1], datetime.fromtimestamp(int(words[0]), UTC).date())

    def permalink(self, path: str, text: str, line: int | None) -> str | None:
        """There is no link to a file that was edited since, because its lines may have moved."""
        if not self._published:
            return None
        repository, commit = self._published
        if path not in self._published_texts:
            self._published_texts[path] = self._git("cat-file", "blob", f"{commit}:{path}")
        if self._published_texts[path] != text:
            return None
        anchor = f"#L{line}" if line else ""
        return f"https://github.com/{repository}/blob/{commit}/{quote(path)}{anchor}"

    @cached_property
    def _published(self) -> tuple[str, str] | None:
        """Find a repository on GitHub, and the newest ancestor of HEAD that it has.

        LLVM's own is preferred to a fork. A remote that is not on GitHub is taken for its mirror.
        """
        if not self.head:
            return None
        urls = _REMOTE.findall(self._git("config", "--get-regexp", r"^remote\..*\.url$"))
        named = {name: found[1] for name, url in urls if (found := _ON_GITHUB.search(url))}
        remotes = sorted(named.items(), key=lambda each: each[1] != _UPSTREAM)
        if not urls:
            return _UPSTREAM, self.head.hash
        for remote, repository in remotes or [(name, _UPSTREAM) for name, _ in urls]:
            local = self._git("rev-list", "--boundary", "HEAD", "--not", f"--remotes={remote}")
            if shared := re.findall(r"(?m)^-(\w+)", local) if local else [self.head.hash]:
                return repository, shared[0]
        return None

    def _git(self, *arguments: str) -> str:
        """The answer is empty if git has none, as in an unpacked archive."""
        if not ((self._root / ".git").exists() and shutil.which("git")):
            return ""
        done = subprocess.run(
            ["git", *arguments], cwd=self._root, stdin=subprocess.DEVNULL, capture_output=True
        )
        return "" if done.returncode else decode(done.stdout).replace("\r\n", "\n")
