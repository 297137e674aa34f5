"""One step of generation, with a static key-value cache.

The cache goes in as tensors and comes out as tensors, so the step has no state: a frozen import
would turn a cache in the module's buffers into constants. The example cache is the model's own,
after a prompt that fills half of it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from transformers import cache_utils

from mlirinspect.errors import InputError
from mlirinspect.pytorch.huggingface.inputs import (
    InputMaker,
    parameters_of,
    ranges_of,
    unsuitable_inputs,
)
from mlirinspect.pytorch.internals import pytree
from mlirinspect.pytorch.model import Model
from mlirinspect.records.options import ModelOptions

Tensors = Sequence[torch.Tensor]

_PLAIN_LAYERS = (cache_utils.StaticLayer, cache_utils.StaticSlidingWindowLayer)


class DecodeStep(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(
        self,
        input_ids: torch.Tensor,
        position: torch.Tensor,
        keys: Tensors,
        values: Tensors,
        attention_mask: torch.Tensor | None = None,
        encoder_states: torch.Tensor | None = None,
        cross_keys: Tensors = (),
        cross_values: Tensors = (),
    ) -> dict[str, Any]:
        # The model writes to its cache in place.
        own = _filled([each.clone() for each in keys], [each.clone() for each in values], position)
        if encoder_states is None:
            cache, inputs = own, {"input_ids": input_ids, "attention_mask": attention_mask}
        else:
            cache = cache_utils.EncoderDecoderCache(own, cache_utils.Cache(layers=[]))
            cache.cross_attention_cache = _filled(cross_keys, cross_values, position)
            cache.is_updated = dict.fromkeys(range(len(cross_keys)), True)
            inputs = {
                "decoder_input_ids": input_ids,
                "decoder_attention_mask": attention_mask,
                "encoder_outputs": (encoder_states,),
            }
        return {"logits": _call(self.model, cache, inputs).logits, **_tensors_of(own)}


def decode_step(module: Any, origin: Mapping[str, Any], options: ModelOptions) -> Model:
    config = module.config.get_text_config(decoder=True)
    maker = InputMaker(module, origin, options)
    layers = _count_cache_layers(module)
    tokens = maker.token_ids(config)
    batch, length = tokens.shape
    if (filled := length // 2) == 0:
        raise InputError("a cache of one position has no room for a prompt", "Raise --seq-len.")

    own = cache_utils.Cache(layers=[cache_utils.StaticLayer(length) for _ in range(layers)])
    cache, prompt = own, {"input_ids": tokens[:, :filled]}
    if module.config.is_encoder_decoder:
        cache = cache_utils.EncoderDecoderCache(own, cache_utils.DynamicCache())
        prompt = {**maker.for_towers(), "decoder_input_ids": tokens[:, :filled]}
    try:
        with torch.no_grad():
            after_prompt = _call(module, cache, prompt)
    except Exception as error:
        raise unsuitable_inputs(module, error) from None

    inputs: dict[str, Any] = {
        "input_ids": tokens[:, filled : filled + 1].clone(),
        "position": torch.tensor(filled),
        **_tensors_of(own),
    }
    if options.attention_mask:
        inputs["attention_mask"] = (torch.arange(length) <= filled).long().repeat(batch, 1)
    if module.config.is_encoder_decoder:
        inputs["encoder_states"] = after_prompt.encoder_last_hidden_state
        inputs |= _tensors_of(cache.cross_attention_cache, "cross_")
    shapes = pytree.tree_map(_dynamic_batch, inputs) if options.dynamic else None
    ranges = ranges_of(module, inputs) | {"position": (0, length - 1)}
    return Model(
        DecodeStep(module).eval(), (), inputs, shapes, not options.no_weights, ranges=ranges
    )


def _count_cache_layers(module: Any) -> int:
    name = type(module).__name__
    if not module.can_generate():
        hint = "Leave out --decode, or choose a head with --task, such as text-generation."
        raise InputError(f"{name} does not generate, so it has no decode step", hint)
    kinds = [type(each) for each in cache_utils.StaticCache(module.config, 1).layers]
    if not _cache_parameter(module) or not set(kinds) <= set(_PLAIN_LAYERS):
        hint = "Write a model.py whose build() returns the step and its inputs."
        raise InputError(f"{name} keeps other state than the keys and values of each layer", hint)
    return len(kinds)


def _cache_parameter(module: Any) -> str | None:
    """Code in a model's repository may still have the older name."""
    return next((p for p in ("cache", "past_key_values") if p in parameters_of(module)), None)


def _call(module: Any, cache: Any, inputs: dict[str, Any]) -> Any:
    return module(**inputs, **{str(_cache_parameter(module)): cache}, use_cache=True)


def _filled(keys: Tensors, values: Tensors, position: torch.Tensor) -> Any:
    """A sliding window gets a whole layer too, and is left to the mask.

    transformers' own layer for it counts in a Python int, which an export would freeze.
    """
    layers = []
    for key, value in zip(keys, values, strict=True):
        layer = cache_utils.StaticLayer(key.shape[-2])
        layer.keys, layer.values, layer.cumulative_length = key, value, position.clone()
        layer.batch_size, layer.device, layer.is_initialized = key.shape[0], key.device, True
        layers.append(layer)
    return cache_utils.Cache(layers=layers)


def _tensors_of(cache: Any, prefix: str = "") -> dict[str, Tensors]:
    return {
        f"{prefix}keys": [layer.keys.contiguous() for layer in cache.layers],
        f"{prefix}values": [layer.values.contiguous() for layer in cache.layers],
    }


def _dynamic_batch(tensor: torch.Tensor) -> dict[int, Any] | None:
    return {0: torch.export.Dim.DYNAMIC} if tensor.dim() else None
