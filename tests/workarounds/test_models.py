"""Whole architectures that TOSA refuses get through by one call, with seeded weights."""

import pytest
import transformers

import mlirinspect


def mixtral():
    return transformers.MixtralConfig(
        architectures=["MixtralForCausalLM"],
        hidden_size=16,
        intermediate_size=32,
        max_position_embeddings=16,
        num_attention_heads=2,
        num_hidden_layers=1,
        num_key_value_heads=1,
        num_local_experts=4,
        vocab_size=64,
    )


def detr():
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"]
    )
    return transformers.DetrConfig(
        architectures=["DetrForObjectDetection"],
        backbone_config=backbone,
        image_size=32,
        d_model=16,
        encoder_layers=1,
        decoder_layers=1,
        encoder_ffn_dim=16,
        decoder_ffn_dim=16,
        encoder_attention_heads=2,
        decoder_attention_heads=2,
        num_queries=4,
    )


@pytest.mark.parametrize("config", [mixtral, detr])
def test_it_gets_through_tosa_with_matching_values(config):
    config().save_pretrained("model")
    run = mlirinspect.fix("model", random_weights=True)
    assert (run.status, run.fix.notes) == ("lowered", ())
    assert run.fix.workarounds and run.fix.checked_on
    assert all(each.matches for each in run.check.outputs)
