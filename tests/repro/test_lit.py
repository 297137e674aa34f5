"""A lit test passes under the real `lit`, and fails once the bug is gone."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mlirinspect
from tests.support import CASES, EXAMPLES, need_program

CONFIG = """
import os, lit.formats
config.name, config.suffixes, config.test_format = "repros", [".mlir"], lit.formats.ShTest()
config.environment["PATH"] = os.environ["PATH"]
"""


def lit_test_of(source, **options):
    run = mlirinspect.lower(source, **options)
    [file] = (each for each in run.blockers[0].files if each.role == "lit")
    Path("suite").mkdir()
    Path("suite/lit.cfg").write_text(CONFIG)
    return Path(shutil.copy(run.path / file.path, "suite"))


def passes(test, compiler=None):
    """With pip's launcher, or with a script that stands for a compiler without the bug."""
    folders = [Path(sys.executable).parent, os.environ["PATH"]]
    if compiler:
        Path("torch-mlir-opt").write_text(f"#!/bin/sh\n{compiler}\n")
        Path("torch-mlir-opt").chmod(0o755)
        folders.insert(0, Path.cwd())
    path = os.pathsep.join(map(str, folders))
    done = subprocess.run(
        [need_program("lit"), test], env=os.environ | {"PATH": path}, capture_output=True
    )
    assert b"Total Discovered Tests: 1" in done.stdout
    return done.returncode == 0


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (CASES / "crash_var_of_scalar.mlir", {"to": "torch-backend"}),
        (
            CASES / "hang_linalg_boolean_mask.mlir",
            {"pipeline": "linalg", "to": "linalg", "timeout": 3},
        ),
    ],
)
def test_a_test_of_a_crash_or_hang_takes_no_other_end(source, options):
    test = lit_test_of(source, **options)
    assert passes(test)
    assert not passes(test, compiler="exit 0")
    assert not passes(test, compiler="echo 'error: not supported' >&2; exit 1")


def test_a_test_of_an_error_fails_once_the_op_lowers():
    test = lit_test_of(EXAMPLES / "slice_negative.mlir")
    assert passes(test)
    test.write_text(test.read_text().replace("convert-torch-to-tosa", "convert-torch-to-linalg"))
    assert not passes(test)


def test_a_test_of_an_upstream_pass_says_where_it_belongs():
    passes = "one-shot-bufferize{bufferize-function-boundaries}"
    test = lit_test_of(CASES / "verdicts/loop_two_writes.mlir", pass_pipeline=passes)
    assert test.read_text().startswith("// RUN: mlir-opt ")
    assert "belongs in LLVM's tree" in test.read_text()
