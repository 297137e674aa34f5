"""Pretrained models, as users lower them. The first run downloads them."""

import pytest
from torch_mlir import ir
from torch_mlir.passmanager import PassManager

import mlirinspect
from mlirinspect.records.pipeline import pipeline_text
from mlirinspect.toolchain import Form
from mlirinspect.toolchain.bindings.context import context
from mlirinspect.toolchain.bindings.modules import print_module
from tests.programs import repro_ir

DISTILGPT2 = "hf:distilbert/distilgpt2"


@pytest.fixture(scope="module")
def distilgpt2(tmp_path_factory):
    return mlirinspect.lower(DISTILGPT2, output=tmp_path_factory.mktemp("distilgpt2"))


def test_distilgpt2_reaches_llvm_with_its_weights(distilgpt2):
    assert distilgpt2.status == "lowered"
    stages = list(dict.fromkeys(step.stage for step in distilgpt2.steps))
    assert stages == ["torch", "torch-backend", "tosa", "linalg", "llvm"]
    assert {op.partition(".")[0] for op in distilgpt2.steps[-1].op_counts} == {"builtin", "llvm"}
    # 82 million parameters, with the embedding and the head sharing theirs.
    assert 82e6 * 3.9 < distilgpt2.source_file.stat().st_size < 82e6 * 4.1
    assert distilgpt2.report.stat().st_size < 6e6


def test_stepping_ends_in_the_same_ir_as_running_each_stage_whole(distilgpt2):
    module = ir.Module.parseFile(str(distilgpt2.source_file), context.__wrapped__())
    for stage in distilgpt2.manifest.pipeline.between("torch", "llvm").stages:
        PassManager.parse(pipeline_text(stage.passes), module.context).run(module.operation)
        is_same = print_module(module, Form.SNAPSHOT) == distilgpt2.step(stage.name).ir
        assert is_same, stage.name


def test_the_search_finds_no_blocker_in_distilgpt2(distilgpt2):
    run = mlirinspect.pin(distilgpt2)
    assert (run.blockers, run.findings.untried) == ((), ())


def test_t5s_cast_error_is_one_negation():
    run = mlirinspect.lower("hf:google-t5/t5-small", seq_len=32)
    assert "cast incompatible" in run.failure.message
    [blocker] = run.blockers
    assert (blocker.op, blocker.pass_name, blocker.confirmed) == (
        "tosa.negate",
        "tosa-to-linalg",
        True,
    )
    [origin] = blocker.origins
    assert (origin.op, origin.module) == ("torch.aten.neg", "decoder.block.0.layer.0.SelfAttention")
    assert origin.file.endswith("modeling_t5.py")
    assert "-torch.min(" in origin.source
    assert repro_ir(run).count(" tosa.") == repro_ir(run, role="torch").count(" torch.aten.") == 1
    assert "si64" in blocker.explanation[0]


def test_dynamic_distilgpt2_lists_all_its_blockers_with_short_repros():
    run = mlirinspect.lower(DISTILGPT2, dynamic="seq")
    assert run.blockers[0].op == "torch.aten.size.int"
    assert run.blockers[0].origins[0].file.startswith("transformers/")
    origins = {origin.op for blocker in run.blockers for origin in blocker.origins}
    assert origins >= {"torch.aten.index.Tensor", "torch.aten.slice.Tensor"}
    assert len({blocker.op for blocker in run.blockers}) == 10
    assert run.findings.untried == ()
    for number, blocker in enumerate(run.blockers):
        assert blocker.confirmed
        assert len(repro_ir(run, number).splitlines()) <= 15
