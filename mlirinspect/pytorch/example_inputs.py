"""Seeded example inputs for a Hugging Face model, from its config."""

import inspect
from typing import Any

import torch

from mlirinspect.errors import InputError
from mlirinspect.records.options import ModelOptions

_DEFAULT_IMAGE_SIZE = 224
_AUDIO_SAMPLES = 16_000
_SEQUENCES = ("input_ids", "decoder_input_ids", "input_values", "attention_mask")


def example_inputs(module: Any, options: ModelOptions) -> tuple[dict[str, torch.Tensor], Any]:
    """The keyword arguments of `module`, and their `dynamic_shapes`."""
    maker = _Maker(module, options)
    inputs = {module.main_input_name: maker.main_input()}
    if options.attention_mask:
        if "attention_mask" not in _parameters(module) or "pixel_values" in inputs:
            hint = "Leave out --attention-mask."
            raise InputError(f"{type(module).__name__} takes no attention mask", hint)
        main = inputs[module.main_input_name]
        inputs["attention_mask"] = torch.ones(main.shape[0], main.shape[-1], dtype=torch.int64)
    if module.config.is_encoder_decoder and "decoder_input_ids" in _parameters(module):
        inputs["decoder_input_ids"] = maker.token_ids(
            getattr(module.config, "decoder", module.config)
        )
    return inputs, _dynamic_shapes(inputs, options.dynamic)


def _parameters(module: Any) -> list[str]:
    return list(inspect.signature(module.forward).parameters)


def _dynamic_shapes(inputs: dict[str, torch.Tensor], dynamic: tuple[str, ...]) -> Any:
    if not dynamic:
        return None
    if "seq" in dynamic and not any(name in _SEQUENCES for name in inputs):
        raise InputError("this model's inputs have no sequence", "Use --dynamic batch instead.")
    return {
        name: {
            axis: torch.export.Dim.DYNAMIC
            for axis, wanted in enumerate(("batch", "seq" if name in _SEQUENCES else None))
            if wanted in dynamic
        }
        for name in inputs
    }


class _Maker:
    def __init__(self, module: Any, options: ModelOptions) -> None:
        self._module = module
        self._length = options.seq_len
        # torch.export takes a dimension of size 1 for a constant.
        self._batch = 2 if "batch" in options.dynamic else 1
        self._generator = torch.Generator().manual_seed(0)

    def main_input(self) -> torch.Tensor:
        name, config = self._module.main_input_name, self._module.config
        encoder = getattr(config, "vision_config", None) or getattr(config, "encoder", config)
        if name == "input_ids":
            return self.token_ids(config.get_text_config())
        if name == "pixel_values":
            size = getattr(encoder, "image_size", None) or _DEFAULT_IMAGE_SIZE
            sides = (size, size) if isinstance(size, int) else size
            return self._noise(getattr(encoder, "num_channels", 3), *sides)
        if name == "input_features" and hasattr(encoder, "num_mel_bins"):
            return self._noise(encoder.num_mel_bins, 2 * encoder.max_source_positions)
        if name == "input_values":
            return self._noise(_AUDIO_SAMPLES)
        raise InputError(
            f"cannot make up an example of '{name}' for {type(self._module).__name__}",
            "Write a model.py whose build() returns the model and its inputs.",
        )

    def token_ids(self, config: Any) -> torch.Tensor:
        for limit in ("max_position_embeddings", "max_target_positions"):
            if self._length > (longest := getattr(config, limit, None) or self._length) > 0:
                message = f"the model has {longest} positions, too few for {self._length} tokens"
                raise InputError(message, f"Use --seq-len {longest} or less.")
        shape = (self._batch, self._length)
        return torch.randint(config.vocab_size, shape, generator=self._generator)

    def _noise(self, *shape: int) -> torch.Tensor:
        return torch.randn(self._batch, *shape, generator=self._generator).to(self._module.dtype)
