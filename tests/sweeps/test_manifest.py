"""Manifests, and the names of models."""

from pathlib import Path

import pytest

from mlirinspect import InputError
from mlirinspect.sweeps import sweep
from mlirinspect.sweeps.manifest import read_manifest
from mlirinspect.sweeps.models import SweptModel, named
from tests.support import EXAMPLES
from tests.sweeps.support import fine

ONE = '[[model]]\nsource = "a.mlir"\n'


def test_the_shipped_zoo():
    models = {each.name: each for each in named(read_manifest(EXAMPLES / "zoo.toml"))}
    assert {each.pipelines for each in models.values()} == {("tosa", "linalg")}
    assert models["distilgpt2"].options == {}
    assert models["distilgpt2-dynamic"].options == {"dynamic": ("seq",)}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_model_overrides_the_top_however_the_file_was_saved(encoding):
    Path("zoo").mkdir()
    fine("zoo/a.mlir")
    text = (
        f"seq-len\u00a0= 8\nno_weights = true\npipelines = \u201clinalg\u201d\n{ONE}"
        '[[model]]\nsource = "hf:x/y"\nno_weights = false\npipelines = ["tosa"]'
    )
    Path("zoo/zoo.toml").write_text(text, encoding, newline="\r\n")
    local, remote = read_manifest(Path("zoo/zoo.toml"))
    assert (local.path, local.pipelines, local.options) == (Path("zoo/a.mlir"), ("linalg",), {})
    assert (remote.pipelines, remote.options) == (("tosa",), {"seq_len": 8})


def test_options_of_the_import_go_only_to_pytorch_models():
    fine("a.mlir")
    Path("b.py").touch()
    Path("zoo.toml").write_text(f"strict = true\n{ONE}[[model]]\nsource = 'b.py'")
    assert [each.options for each in read_manifest(Path("zoo.toml"))] == [{}, {"strict": True}]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "lists no models"),
        ("[model]\nsource = 'a.mlir'", r"with \[\[model\]\]"),
        ("[[models]]\nsource = 'a.mlir'", "Did you mean 'model'"),
        ("[[model]]\nname = 'a'", "model 1 has no source"),
        ("[[model]]\nsource = 'b.mlir'", "Did you mean 'a.mlir'"),
        ("[[model", "cannot read zoo.toml"),
        ("[[stage]]", "is a pipeline"),
        (f"[options]\nto = 'tosa'\n{ONE}", r"without the line \[options\]"),
        (f"pipeline = 'tosa'\n{ONE}", "Did you mean 'pipelines'"),
        (f"opt = 'my-opt'\n{ONE}", "for the command line"),
        (f"{ONE}timout = 3", "model 1: unknown key 'timout'\nDid you mean 'timeout'"),
        (f"{ONE}timeout = true", "'timeout' must be a number"),
        (f"{ONE}timeout = 0", "number above 0"),
        (f"{ONE}skip = [1]", "must be a list of strings"),
        (f"{ONE}seq_len = 8", "only to hf: models"),
        (f"{ONE}pipelines = ['linagl']", "Did you mean 'linalg'"),
        (f"{ONE}pipelines = ['linalg']\nto = 'tosa'", "has no stage 'tosa'"),
        (f"{ONE}name = '../a'", "does not suit a folder"),
        (f"{ONE}files = ['gone']", "gone does not exist"),
        (ONE * 2, "two models are named"),
    ],
)
def test_a_mistake_is_explained_before_anything_is_written(text, said):
    fine("a.mlir")
    Path("zoo.toml").write_text(text)
    with pytest.raises(InputError, match=said):
        sweep("zoo.toml")
    assert not Path("reports").exists()


def test_names_are_as_short_as_they_can_be():
    sources = ["x/model.py", "y/model.py", "x/model.py:big", "hf:a/b", "hf:c/b", "m.py", "m.onnx"]
    names = [each.name for each in named(list(map(SweptModel, sources)))]
    assert names == ["x-model", "y-model", "model-big", "a-b", "c-b", "m.py", "m.onnx"]
