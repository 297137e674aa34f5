"""Root causes that are shown by editing the IR."""

from pathlib import Path

from mlirinspect import pin
from tests.diagnose.root_causes.support import causes
from tests.support import CASES, EXAMPLES, cli


def pinned(text, **options):
    Path("model.mlir").write_text(text.replace("T<", "!torch.vtensor<"))
    return pin("model.mlir", **options)


def test_a_dynamic_dimension():
    assert causes(pin(CASES / "tosa_slice_negative_dynamic.mlir")) == {
        "dimension 0 of argument 0 is dynamic; with 8 there, the model lowers": [0]
    }


def test_the_verdict_opens_with_the_root_cause():
    done = cli("lower", EXAMPLES / "index_dynamic.mlir")
    first, _, second, *_ = done.stdout.splitlines()
    assert first.startswith(
        "3 blockers, 1 cause: argument 0, argument 1 and argument 2 have dynamic"
    )
    assert second.startswith("error[legalize]: torch.aten.size.int")


def test_a_size_that_the_ops_refuse_is_not_offered():
    run = pinned("""
        func.func @main(%x: T<[?,4],f32>, %y: T<[3,4],f32>) -> (T<[3,4],f32>, T<[?,4],f32>) {
          %one = torch.constant.int 1
          %none = torch.constant.none
          %sum = torch.aten.add.Tensor %x, %y, %one : T<[?,4],f32>, T<[3,4],f32>, !torch.int -> T<[3,4],f32>
          %sums = torch.aten.cumsum %x, %one, %none : T<[?,4],f32>, !torch.int, !torch.none -> T<[?,4],f32>
          return %sum, %sums : T<[3,4],f32>, T<[?,4],f32>
        }""")  # noqa: E501
    assert [each.removal for each in run.findings.root_causes] == ["3 there"]


def test_what_inferring_the_types_cures_is_not_laid_on_a_dimension():
    run = pinned("""
        func.func @main(%x: T<[?],f32>, %y: T<[3],f32>) -> T<[?],f32> {
          %zero = torch.constant.int 0
          %one = torch.constant.int 1
          %none = torch.constant.none
          %total = torch.aten.sum %x, %none : T<[?],f32>, !torch.none -> T<[],f32>
          %vague = torch.aten.add.Tensor %y, %total, %one : T<[3],f32>, T<[],f32>, !torch.int -> T<[?],f32>
          %sums = torch.aten.cumsum %vague, %zero, %none : T<[?],f32>, !torch.int, !torch.none -> T<[?],f32>
          return %sums : T<[?],f32>
        }""")  # noqa: E501
    assert (run.blockers[0].op, causes(run)) == ("torch.aten.cumsum", {})


def test_a_scalar_that_an_op_needs_as_a_constant():
    run = pinned(
        """
        func.func @main(%x: T<[3,4],f32>, %dim: !torch.int) -> T<[3,4],f32> {
          %none = torch.constant.none
          %sums = torch.aten.cumsum %x, %dim, %none : T<[3,4],f32>, !torch.int, !torch.none -> T<[3,4],f32>
          return %sums : T<[3,4],f32>
        }""",  # noqa: E501
        pipeline="linalg",
    )
    assert causes(run) == {
        "argument 1 is a scalar in the signature; with the constant 1 there, the model lowers": [0]
    }


def test_a_dtype():
    assert causes(pin(CASES / "linalg_integer_pow.mlir", pipeline="linalg")) == {
        "argument 1 is int32; with float32 there, the model lowers": [0]
    }


def test_ir_of_a_later_stage():
    run = pinned("""
        func.func @main(%x: tensor<4xi64>) -> tensor<4xi64> {
          %zero = "tosa.const"() {values = dense<0> : tensor<1xi64>} : () -> tensor<1xi64>
          %0 = tosa.negate %x, %zero, %zero : (tensor<4xi64>, tensor<1xi64>, tensor<1xi64>) -> tensor<4xi64>
          return %0 : tensor<4xi64>
        }""")  # noqa: E501
    assert [each.finding for each in run.findings.root_causes] == ["argument 0 is int64"]
