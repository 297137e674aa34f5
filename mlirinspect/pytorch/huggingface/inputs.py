"""Seeded example inputs for a Hugging Face model, one for each of its towers."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import transformers

from mlirinspect.errors import InputError, SetupError
from mlirinspect.pytorch.internals import pytree
from mlirinspect.pytorch.model import Model
from mlirinspect.records.options import ModelOptions
from mlirinspect.wording import first_line

Inputs = dict[str, torch.Tensor]

_DEFAULT_TOKENS = 128
_DEFAULT_IMAGE_SIZE = 224
_AUDIO_SAMPLES = 16_000
_AUDIO_FRAMES = 100
_FEATURES = ("num_mel_bins", "input_feat_per_channel", "feature_projection_input_dim")
_FRAMES_OF_A_VIDEO = ("num_frames", "frames_per_clip")
_NORMALISED = (-4.0, 4.0)
"""A processor scales pixels and sounds to about this range."""
_SEQUENCES = (
    "input_ids",
    "decoder_input_ids",
    "input_values",
    "attention_mask",
    "mm_token_type_ids",
)
_OWN_INPUTS = "Write a model.py whose build() returns the model and its inputs."


def example_model(module: Any, origin: Mapping[str, Any], options: ModelOptions) -> Model:
    """Give the module its example inputs. `origin` holds the arguments of `from_pretrained`."""
    maker = InputMaker(module, origin, options)
    inputs = maker.for_towers()
    if options.attention_mask:
        main = next((each for name, each in inputs.items() if "pixel_values" not in name), None)
        if main is None or "attention_mask" not in parameters_of(module):
            hint = "Leave out --attention-mask."
            raise InputError(f"{type(module).__name__} takes no attention mask", hint)
        inputs["attention_mask"] = torch.ones(
            len(main), main.shape[maker.time_axis], dtype=torch.int64
        )
    if module.config.is_encoder_decoder and "decoder_input_ids" in parameters_of(module):
        inputs["decoder_input_ids"] = maker.token_ids(
            getattr(module.config, "decoder", module.config)
        )
    dimensions = _dimensions(inputs, options.dynamic)
    dynamic = {axis for axes in dimensions.values() for axis in axes}
    shapes = {
        name: {axis: torch.export.Dim.DYNAMIC for axis in (0, 1) if (place, axis) in dynamic}
        for place, name in enumerate(inputs)
    }
    return Model(
        module,
        (),
        inputs,
        shapes if dynamic else None,
        has_weights=not options.no_weights,
        ranges=ranges_of(module, inputs),
        dimensions=dimensions,
    )


def ranges_of(module: Any, inputs: Mapping[str, Any]) -> dict[str, tuple[float, float] | None]:
    """Other integers than tokens and masks describe the rest, as the grid of an image does."""
    config, ranges = module.config, dict[str, tuple[float, float] | None]()
    for name, tensor in inputs.items():
        if name in ("input_ids", "decoder_input_ids") and image_token_of(module) is None:
            is_decoders = name == "decoder_input_ids" or "position" in inputs
            text = getattr(config, "decoder", config) if is_decoders else config
            ranges[name] = 0, text.get_text_config().vocab_size - 1
        elif name == "attention_mask":
            ranges[name] = 0, 1
        elif torch.is_tensor(tensor):
            ranges[name] = _NORMALISED if tensor.is_floating_point() else None
    return ranges


def parameters_of(module: Any) -> list[str]:
    return list(inspect.signature(module.forward).parameters)


def image_token_of(module: Any) -> int | None:
    """LLaVA and its kin put each feature of the image in the place of one of these tokens."""
    has_image = hasattr(module, "get_image_features")
    return getattr(module.config, "image_token_id", None) if has_image else None


def unsuitable_inputs(module: Any, error: Exception) -> InputError:
    return InputError(
        f"{type(module).__name__} fails in eager PyTorch on the inputs that were made up for it: "
        f"{type(error).__name__}: {first_line(error)}",
        _OWN_INPUTS,
    )


def _dimensions(inputs: Inputs, dynamic: tuple[str, ...]) -> dict[str, list[tuple[int, int]]]:
    axes = {
        "batch": [(place, 0) for place in range(len(inputs))],
        "seq": [(place, 1) for place, name in enumerate(inputs) if name in _SEQUENCES],
    }
    if "seq" in dynamic and not axes["seq"]:
        raise InputError("this model's inputs have no sequence", "Use --dynamic batch instead.")
    return {name: each for name, each in axes.items() if name in dynamic}


class InputMaker:
    def __init__(self, module: Any, origin: Mapping[str, Any], options: ModelOptions) -> None:
        self._module, self._config = module, module.config
        self._origin = origin
        self._length = options.seq_len
        self.time_axis = 1
        # torch.export takes a dimension of size 1 for a constant.
        self._batch = 2 if "batch" in options.dynamic else 1
        self._generator = torch.Generator().manual_seed(0)

    def for_towers(self) -> Inputs:
        """Make the main input, and each other text, image or sound that `forward` takes."""
        main, takes = self._module.main_input_name, parameters_of(self._module)
        inputs: Inputs = {}
        text = self._config.get_text_config()
        if "input_ids" in (main, *takes) and hasattr(text, "vocab_size"):
            inputs["input_ids"] = self.token_ids(text)
        if "pixel_values" in (main, *takes):
            inputs |= self._image()
        if main == "pixel_values_videos":
            inputs[main] = self._pixels()
        inputs |= self._sound(main, takes)
        if not inputs or (main in takes and main not in inputs):
            name = type(self._module).__name__
            raise InputError(f"cannot make up an example of '{main}' for {name}", _OWN_INPUTS)
        return self._with_image_tokens(inputs) if len(inputs) > 1 else inputs

    def token_ids(self, config: Any) -> torch.Tensor:
        """Make as many ids as were asked for. The default is cut to the model's positions."""
        longest = min(
            (
                positions
                for limit in ("max_position_embeddings", "max_target_positions")
                if (positions := getattr(config, limit, None) or 0) > 0
            ),
            default=None,
        )
        if longest and self._length and self._length > longest:
            message = f"the model has {longest} positions, too few for {self._length} tokens"
            raise InputError(message, f"Use --seq-len {longest} or less.")
        length = self._length or min(_DEFAULT_TOKENS, longest or _DEFAULT_TOKENS)
        return torch.randint(config.vocab_size, (self._batch, length), generator=self._generator)

    def _tower(self, name: str) -> Any:
        return getattr(self._config, name, None) or getattr(self._config, "encoder", self._config)

    def _sound(self, main: str, takes: Sequence[str]) -> Inputs:
        """A model takes either samples, or a spectrogram with features for each frame."""
        audio = self._tower("audio_config")
        bins = next(filter(None, (getattr(audio, each, None) for each in _FEATURES)), None)
        if main == "input_values":
            shape = (audio.max_length, bins) if hasattr(audio, "time_stride") else (_AUDIO_SAMPLES,)
            return {main: self._noise(*shape)}
        if "input_features" not in (main, *takes) or not bins:
            return {}
        # Whisper and its kin have the frames last, and take just one number of them.
        if hasattr(audio, "num_mel_bins") and hasattr(audio, "max_source_positions"):
            self.time_axis = -1
            return {"input_features": self._noise(bins, 2 * audio.max_source_positions)}
        return {main: self._noise(_AUDIO_FRAMES, bins)} if main == "input_features" else {}

    def _sides(self) -> tuple[int, int]:
        size = getattr(self._tower("vision_config"), "image_size", None) or _DEFAULT_IMAGE_SIZE
        return (size, size) if isinstance(size, int) else size

    def _pixels(self) -> torch.Tensor:
        tower = self._tower("vision_config")
        frames = [getattr(tower, each) for each in _FRAMES_OF_A_VIDEO if hasattr(tower, each)]
        return self._noise(*frames[:1], getattr(tower, "num_channels", 3), *self._sides())

    def _image(self) -> Inputs:
        """The config shapes the image, or else the image processor does, for tiles and patches."""
        inputs = {"pixel_values": self._pixels()}
        if hasattr(self._module, "get_image_features"):
            try:
                self._image_features(inputs)
            except Exception as error:
                return self._processed_image(error)
        return inputs

    def _processed_image(self, plain_error: Exception) -> Inputs:
        try:
            processor = transformers.AutoImageProcessor.from_pretrained(**self._origin)
        except ImportError:
            name = type(self._module).__name__
            message = f"the inputs of {name} come from its image processor, which needs Pillow"
            raise SetupError(message, "Install it with: pip install pillow") from None
        except OSError:
            raise unsuitable_inputs(self._module, plain_error) from None
        shape = (self._batch, *self._sides(), 3)
        images = torch.randint(256, shape, generator=self._generator, dtype=torch.uint8)
        made = processor(list(images.numpy()), return_tensors="pt").to(self._module.dtype)
        return {name: made[name] for name in parameters_of(self._module) if name in made}

    def _image_features(self, inputs: Inputs) -> list[torch.Tensor]:
        method = self._module.get_image_features
        taken = inputs.keys() & inspect.signature(method).parameters.keys()
        with torch.no_grad():
            features = method(**{name: inputs[name] for name in taken})
        return list(pytree.tree_leaves(getattr(features, "pooler_output", features)))

    def _with_image_tokens(self, inputs: Inputs) -> Inputs:
        """Put a token before the text for each feature of the image."""
        if "pixel_values" not in inputs or (token := image_token_of(self._module)) is None:
            return inputs
        try:
            features = self._image_features(inputs)
        except Exception as error:
            raise unsuitable_inputs(self._module, error) from None
        count = sum(each.shape[:-1].numel() for each in features) // self._batch
        text = inputs["input_ids"].masked_fill(inputs["input_ids"] == token, int(token == 0))
        inputs["input_ids"] = torch.cat([torch.full((self._batch, count), token), text], dim=1)
        if "mm_token_type_ids" in parameters_of(self._module):
            inputs["mm_token_type_ids"] = (inputs["input_ids"] == token).int()
        return inputs

    def _noise(self, *shape: int) -> torch.Tensor:
        return torch.randn(self._batch, *shape, generator=self._generator).to(self._module.dtype)
