"""Versions of a compiler that are the real one behind a script, with faults planted in it."""

from pathlib import Path

from mlirinspect import Progress
from mlirinspect.toolchain import bundled_opt

MODEL = """func.func @main(%x: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32> {
  %0 = torch.aten.tanh %x : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32>
  %1 = torch.aten.exp %0 : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32>
  return %1 : !torch.vtensor<[2],f32>
}
"""
PASSES = "builtin.module(func.func(cse,convert-torch-to-tosa))"
_SCRIPT = """#!/bin/sh
input=$(mktemp) && cat > "$input" && exec < "$input"
for op in {ops}; do grep -qas -- "aten.$op" "$input" "$@" && broken=yes; done
rm "$input"
for word; do
  shift
  [ "$broken" ] && word=$(echo "$word" | sed 's/convert-torch-to-tosa\\({{[^}}]*}}\\)*/{failing}/')
  set -- "$@" "$word"
done
exec "{real}" "$@"
"""


def model():
    Path("model.mlir").write_text(MODEL)
    return "model.mlir"


def opt_script(*broken_ops):
    """Write a `torch-mlir-opt` whose conversion to TOSA refuses these ops."""
    failing = "torch-finalizing-backend-type-conversion"
    return _SCRIPT.format(ops=" ".join(broken_ops), failing=failing, real=bundled_opt())


def story(change):
    return [(each.version, each.on, each.verdict) for each in change.tried]


class Listening(Progress):
    """Keeps all that is said, and presses Ctrl-C at the status that has `stop_at` in it."""

    def __init__(self, stop_at=None):
        self.said, self._stop_at = [], stop_at

    def note(self, message):
        self.said.append(message)

    def status(self, message, done=0, total=0):
        self.said.append(message)
        if self._stop_at and self._stop_at in message:
            raise KeyboardInterrupt
