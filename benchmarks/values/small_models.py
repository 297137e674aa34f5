"""Small versions of transformers' architectures, which need no download."""

import contextlib
import re

import torch
import transformers

_MOST_PARAMETERS = 25_000_000
_WIDTHS = "hidden_size d_model embedding_size word_embed_proj_dim projection_dim embed_dim"
_INNER_WIDTHS = "intermediate_size ffn_dim encoder_ffn_dim decoder_ffn_dim d_ff ffn_hidden_size"
_DEPTHS = "num_hidden_layers encoder_layers decoder_layers num_layers num_decoder_layers depth"
_HEADS = "num_attention_heads num_key_value_heads encoder_attention_heads decoder_attention_heads"
_OF_LINEAR_ATTENTION = (
    "linear_num_heads linear_num_key_heads linear_num_value_heads "
    "linear_head_dim linear_key_head_dim linear_value_head_dim"
)
_SMALL = {
    **dict.fromkeys(_WIDTHS.split(), 32),
    **dict.fromkeys(_INNER_WIDTHS.split(), 48),
    **dict.fromkeys(_DEPTHS.split(), 2),
    **dict.fromkeys((*_HEADS.split(), "num_heads", "num_experts_per_tok"), 2),
    **dict.fromkeys(("num_frames", "frames_per_clip"), 2),
    **dict.fromkeys(("moe_intermediate_size", "shared_expert_intermediate_size"), 16),
    **dict.fromkeys(("head_dim", "d_kv", "patch_size"), 16),
    **dict.fromkeys(("num_experts", "num_local_experts", "n_routed_experts"), 4),
    **dict.fromkeys(("n_group", "topk_group", "pad_token_id"), 1),
    **dict.fromkeys(
        ("image_size", "crop_size", "max_position_embeddings", "max_source_positions"), 64
    ),
    **dict.fromkeys(("mamba_n_heads", "mamba_num_heads"), 4),
    **dict.fromkeys(_OF_LINEAR_ATTENTION.split(), 8),
    **dict.fromkeys(("num_queries", "rotary_dim"), 8),
    "vocab_size": 128,
}
_KEPT_IF_WIDE = {*_WIDTHS.split(), *_HEADS.split(), "num_heads", "head_dim", "d_kv", "patch_size"}
_FOR_EACH_STAGE = {"conv_dim": 8, "depths": 1, "hidden_sizes": 32}
_OFTEN_UNSET = ("head_dim", "num_key_value_heads", "num_experts_per_tok")
_LIVELY = 0.2
"""With the usual 0.02, a small model's output would hardly depend on its layers."""


def save_small_config(model_type, folder, *, wide=False):
    """Tell whether that worked. Where widths depend on each other, a `wide` version keeps them."""
    with contextlib.suppress(Exception):
        usual = transformers.AutoConfig.for_model(model_type)
        config = transformers.AutoConfig.for_model(model_type, **_smaller(usual, wide))
        with torch.device("meta"):
            size = transformers.AutoModel.from_config(config).num_parameters()
        config.save_pretrained(folder)
        return size <= _MOST_PARAMETERS
    return False


def _smaller(config, wide):
    stored, changes = config.to_dict(), {}
    # Latent attention derives the width of its heads from others.
    kept = _KEPT_IF_WIDE if wide else {"head_dim"} if "qk_rope_head_dim" in stored else ()
    for common, size in _SMALL.items():
        key = config.attribute_map.get(common, common)
        is_unset = common in _OFTEN_UNSET and stored.get(key, 0) is None
        is_larger = isinstance(stored.get(key), int) and (stored[key] > size or "token_id" in key)
        if common not in kept and (is_unset or is_larger):
            changes[key] = size
    tokens = (key for key in stored if re.search(r"(image|video|audio)_token_(id|index)$", key))
    changes |= {key: _SMALL["vocab_size"] - n for n, key in enumerate(tokens, 1)}
    for key, size in _FOR_EACH_STAGE.items():
        if isinstance(stored.get(key), list | tuple) and (key == "depths" or not wide):
            changes[key] = [min(size, each) for each in stored[key]]
    if "initializer_range" in stored and not wide:
        changes["initializer_range"] = _LIVELY
    for key in config.sub_configs:
        if inner := getattr(config, key, None):
            # What is listed for each layer is made again for the new depth.
            own = {name: x for name, x in stored[key].items() if not name.endswith("layer_types")}
            changes[key] = own | _smaller(inner, wide)
    return changes
