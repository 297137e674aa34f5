"""Whole architectures that TOSA refuses get through by one call, with seeded weights."""

import pytest
import transformers

import mlirinspect
from mlirinspect.api.fixing import search_for
from mlirinspect.api.planning.plan import Plan
from mlirinspect.records.workaround import FixRequest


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


SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
HEADS = {"num_attention_heads": 2, "num_key_value_heads": 2}
TEXT = SIZES | HEADS | {"vocab_size": 64, "max_position_embeddings": 8}


def jetmoe():
    """Its experts split the tokens by sizes that depend on values."""
    return transformers.JetMoeConfig(**TEXT, kv_channels=8, num_local_experts=3)


def llama4():
    """Its rotary embedding multiplies complex numbers."""
    return transformers.Llama4TextConfig(
        **TEXT, head_dim=8, intermediate_size_mlp=16, moe_layers=[]
    )


def longformer():
    """It branches on whether any token attends globally."""
    return transformers.LongformerConfig(
        **SIZES, num_attention_heads=2, vocab_size=64, attention_window=4
    )


def aya_vision():
    """It sets a field of its output late, which an export puts in another place."""
    vision = SIZES | {"num_attention_heads": 2, "image_size": 16, "patch_size": 4}
    return transformers.AyaVisionConfig(
        vision_config=transformers.SiglipVisionConfig(**vision),
        text_config=transformers.Cohere2Config(**TEXT),
        image_token_index=63,
        alignment_intermediate_size=16,
    )


@pytest.mark.parametrize("config", [jetmoe, llama4, longformer, aya_vision])
def test_the_search_gets_it_through_tosa(config):
    config().save_pretrained("model")
    plan = Plan.of("model", None, {"random_weights": True, "seq_len": 8})
    fix = search_for(plan, FixRequest()).fix
    assert fix.checked_on and not any(each.assumptions for each in fix.workarounds), fix


@pytest.mark.parametrize("config", [mixtral, detr])
def test_it_gets_through_tosa_with_matching_values(config):
    config().save_pretrained("model")
    run = mlirinspect.fix("model", random_weights=True)
    assert (run.status, run.fix.notes) == ("lowered", ())
    assert run.fix.workarounds and run.fix.checked_on
    assert all(each.matches for each in run.check.outputs)
