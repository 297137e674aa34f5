"""Calls with side effects lose their tokens, and keep their results."""

import torch

from mlirinspect.workarounds.transforms import without_effects
from tests.workarounds.support import Calling


def test_calls_with_no_result_one_result_and_two():
    def effectful(name, schema, function, fake):
        op = torch.library.custom_op(
            f"test_effects::{name}", function, mutates_args=(), schema=schema
        )
        op.register_fake(fake)
        op.register_effect(torch.library.EffectType.ORDERED)
        return op

    seen, like = [], torch.empty_like
    log = effectful("log", "(Tensor x) -> ()", lambda x: seen.append(x), lambda x: None)
    one = effectful("one", "(Tensor x) -> Tensor", lambda x: x + 1, like)
    two = effectful(
        "two",
        "(Tensor x) -> (Tensor, Tensor)",
        lambda x: (x * 2, x * 3),
        lambda x: (like(x), like(x)),
    )
    model, x = Calling(lambda x: (log(x), *two(one(x))[::-1], one(x))[1:]), torch.ones(2)
    program = torch.export.export(model, (x,)).run_decompositions({})
    assert "with_effects" in str(program.graph)

    plain = without_effects(program)
    plain.validate()
    assert "with_effects" not in str(plain.graph) and not plain.graph_signature.input_tokens
    seen.clear()
    results = plain.graph_module(x)
    assert len(seen) == 1
    torch.testing.assert_close(results, model(x))
