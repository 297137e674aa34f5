from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlirinspect
from mlirinspect.records.pipeline import Pass, parse_passes, pipeline_text, shipped_pipeline_file
from mlirinspect.records.pipeline.files import pipeline_files
from tests.support import EXAMPLES

VIEW = EXAMPLES / "view_inferred.mlir"

words = st.from_regex(r"[a-z][a-z0-9-]{0,6}", fullmatch=True)
values = st.sampled_from(["", "1", "a,b", "{x y}", '"p) q"', "{f(g{h=1})}"])
passes = st.builds(
    Pass,
    words,
    st.lists(st.builds("{}={}".format, words, values), max_size=3).map(tuple),
    st.lists(st.sampled_from(["func.func", "builtin.module", "any"]), max_size=2).map(tuple),
)


def names(run):
    return [step.pass_text for step in run.steps[1:]]


@given(st.lists(passes, max_size=6))
def test_passes_survive_writing_and_reading(some):
    assert parse_passes(pipeline_text(some)) == tuple(some)


@given(st.text("ab.-,(){}= \"'", max_size=20))
def test_any_text_is_a_pipeline_or_a_clear_error(text):
    try:
        read = parse_passes(text)
    except mlirinspect.InputError as error:
        assert "Write it as" in error.hint
    else:
        assert all(each.name for each in read)


@pytest.mark.parametrize("pipeline", ["linalg", "stablehlo"])
def test_the_other_pipelines_reach_llvm(mlp_run, pipeline):
    run = mlirinspect.lower(mlp_run, pipeline=pipeline)
    assert any(op.startswith(f"{pipeline}.") for op in run.step(pipeline).op_counts)
    assert {op.partition(".")[0] for op in run.steps[-1].op_counts} == {"builtin", "llvm"}


def test_named_pipelines_become_single_passes():
    run = mlirinspect.lower(
        VIEW, pass_pipeline="builtin.module(torch-backend-to-tosa-backend-pipeline)"
    )
    assert names(run)[:2] == [
        "func.func(torch-fuse-quantized-ops)",
        "func.func(convert-torch-to-tosa)",
    ]


def test_set_and_skip_reach_single_passes_and_named_pipelines():
    legal = "torchdynamo-export-to-torch-backend-pipeline.backend-legal-ops=aten.roll"
    run = mlirinspect.lower(
        VIEW, to="torch-backend", set=["canonicalize.top-down=false", legal], skip=["inline"]
    )
    assert "func.func(canonicalize{top-down=false})" in names(run)
    assert any(
        name.startswith("func.func(torch-decompose") and "aten.roll" in name for name in names(run)
    )
    assert "inline" not in names(run)


def test_the_stage_of_a_source_is_detected_or_given(mlp_run):
    Path("tosa.mlir").write_text(mlp_run.step("tosa").ir)
    detected = mlirinspect.lower("tosa.mlir", to="linalg")
    assert [detected.steps[0].stage, detected.steps[1].pass_name] == ["tosa", "tosa-to-arith"]
    given_ = mlirinspect.lower(VIEW, from_="torch-backend", to="tosa")
    assert {step.stage for step in given_.steps[1:]} == {"tosa"}


def test_a_users_file_can_include_shipped_stages():
    Path("mine.toml").write_text(
        '[[stage]]\ninclude = "stages/torch-backend.toml"\n'
        '[[stage]]\nname = "tidy"\npasses = ["cse"]\n'
    )
    run = mlirinspect.lower(VIEW, pipeline="mine.toml")
    assert (run.steps[1].stage, run.steps[-1].stage, run.steps[-1].pass_name) == (
        "torch-backend",
        "tidy",
        "cse",
    )


@pytest.mark.parametrize("name", ["inference/torch.toml", "stages/torch-backend.toml"])
def test_the_working_directory_cannot_shadow_a_shipped_file(name):
    shipped = shipped_pipeline_file(name)
    Path(name).parent.mkdir()
    Path(name).write_text('[[stage]]\nname = "mine"\npasses = ["cse"]\n')
    assert shipped_pipeline_file(name) == shipped
    assert "mine" not in shipped.stage_names


def test_a_pipeline_depends_on_the_users_files_that_it_really_includes():
    Path("mine.toml").write_text(
        '# include = "unused.toml"\n[[stage]]\n"include" = "tidy.toml"\n'
        '[[stage]]\ninclude = "stages/llvm.toml"\n'
    )
    for name in ("tidy", "unused"):
        Path(f"{name}.toml").write_text(f'[[stage]]\nname = "{name}"\npasses = ["cse"]\n')
    assert pipeline_files("mine.toml") == [Path("mine.toml"), Path("tidy.toml")]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"to": "tossa"}, "Did you mean 'tosa'"),
        ({"pipeline": "linlag"}, "Did you mean 'linalg'"),
        ({"pipeline": "linalg", "to": "tosa"}, "the linalg pipeline has no stage 'tosa'"),
        ({"from_": "linalg", "to": "tosa"}, "comes after"),
        ({"skip": ["canonicalise"]}, "Did you mean 'canonicalize'"),
        ({"set": ["canonicalize.topdown=false"]}, "Did you mean 'top-down'"),
        ({"set": ["canonicalize"]}, "PASS.OPTION=VALUE"),
        (
            {"pass_pipeline": "func.func(convert-torch-to-tossa)"},
            "Did you mean 'convert-torch-to-tosa'",
        ),
        ({"pass_pipeline": "convert-torch-to-tosa"}, "func.func(convert-torch-to-tosa)"),
        ({"pass_pipeline": "func.func(cse"}, "brackets"),
        ({"timeout": 0}, "above 0"),
        ({"memory_limit": "lots"}, "4G"),
    ],
)
def test_a_mistake_gets_a_hint_and_leaves_no_run(options, words):
    with pytest.raises(mlirinspect.InputError) as refusal:
        mlirinspect.lower(VIEW, **options)
    assert words in str(refusal.value)
    assert not list(Path().glob("reports/*"))


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        ('[[stage]]\nname = "a"\npases = []', "Did you mean 'passes'"),
        ('[[stages]]\nname = "a"', "Did you mean 'stage'"),
        ('[[stage]]\ninclude = "mine.toml"', "includes itself"),
        ('[[stage]]\nname = "a"\npasses = "cse"', "must be a list"),
        ("[[stage", "cannot read mine.toml"),
    ],
)
def test_a_mistake_in_a_pipeline_file_is_named(toml, words):
    Path("mine.toml").write_text(toml)
    with pytest.raises(mlirinspect.InputError, match=words):
        mlirinspect.lower(VIEW, pipeline="mine.toml")
