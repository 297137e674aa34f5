"""Builds a Hugging Face model. Its config says which class, unless the user names a task."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from transformers.initialization import no_init_weights
from transformers.utils.hub import cached_file, extract_commit_hash

from mlirinspect.pytorch.export import quietly
from mlirinspect.pytorch.huggingface.config import overridden, parts_of
from mlirinspect.pytorch.huggingface.decode import decode_step
from mlirinspect.pytorch.huggingface.inputs import example_model, image_token_of, unsuitable_inputs
from mlirinspect.pytorch.internals import fake_tensor
from mlirinspect.pytorch.model import Model
from mlirinspect.records.options import ModelOptions
from mlirinspect.wording import counted

_NO_CHECKS = "TRANSFORMERS_DISABLE_TORCH_CHECK"
_NEEDS_VALUES = (
    fake_tensor.DataDependentOutputException,
    fake_tensor.DynamicOutputShapeException,
    GuardOnDataDependentSymNode,
)


@dataclass(frozen=True)
class Loaded:
    model: Model
    commit: str | None
    """A model in a folder has no commit."""
    notes: tuple[str, ...]
    """The notes say how the model differs from the one that was published."""


def load_model(model_id: str, auto_class: str | None, options: ModelOptions) -> Loaded:
    # Seeded, because some or all of the weights may be random.
    with quietly(), torch.random.fork_rng(devices=()):
        torch.manual_seed(0)
        loader = _Loader(model_id, options)
        module = loader.module(auto_class).eval()
        model = (decode_step if options.decode else example_model)(module, loader.origin, options)
    if "pixel_values" in model.kwargs and image_token_of(module) is not None:
        _leave_out_checks(module)
        loader.notes.append(
            "transformers' run-time check of the number of image tokens is left out: "
            f"set {_NO_CHECKS}=1 for the same import in your own script"
        )
    config_file = cached_file(model_id, "config.json", revision=options.revision)
    return Loaded(model, extract_commit_hash(config_file, None), tuple(loader.notes))


def refuse_if_eager_fails(model: Model) -> None:
    """An export that fails on inputs of our own making proves nothing, unless they are right."""
    with quietly(), torch.no_grad():
        try:
            model.module(**model.kwargs)
        except _NEEDS_VALUES:
            return  # Without weights, there is no telling.
        except Exception as error:
            raise unsuitable_inputs(model.module, error) from None


def towers_missing_from(model: Model, module_paths: Iterable[str]) -> list[str]:
    """Find the outermost whole models inside this one that none of these modules belongs to."""
    paths = {f"{path}." for path in module_paths}
    missing: list[str] = []
    for name, part in model.module.named_modules():
        if (
            name
            and isinstance(part, transformers.PreTrainedModel)
            and not any(path.startswith(f"{name}.") for path in paths)
            and not any(name.startswith(f"{outer}.") for outer in missing)
        ):
            missing.append(name)
    return missing


def _leave_out_checks(module: Any) -> None:
    """The importer refuses the `sym_ite` of a check, so this module's calls go without."""

    def disable(*_: object) -> None:
        os.environ[_NO_CHECKS] = "1"

    def restore(*_: object) -> None:
        del os.environ[_NO_CHECKS]

    if os.environ.get(_NO_CHECKS) != "1":
        module.register_forward_pre_hook(disable)
        module.register_forward_hook(restore, always_call=True)


class _Loader:
    def __init__(self, model_id: str, options: ModelOptions) -> None:
        self._options = options
        self.notes: list[str] = []
        self.origin = {
            "pretrained_model_name_or_path": model_id,
            "revision": options.revision or "main",
            "trust_remote_code": options.trust_remote_code,
        }
        """Every call of `from_pretrained` gets these arguments."""

    def module(self, auto_class: str | None) -> Any:
        config = transformers.AutoConfig.from_pretrained(**self.origin)
        config, changes = overridden(config, self._options.config)
        if changes:
            self.notes.append(f"--config set {', '.join(changes)}")
        for part in parts_of(config).values():
            if hasattr(part, "use_cache"):
                part.use_cache = False
        model_class = getattr(transformers, auto_class) if auto_class else self._class_of(config)
        dtype = {"dtype": getattr(torch, self._options.dtype)} if self._options.dtype else {}
        if self._options.no_weights or self._options.random_weights:
            return self._from_config(model_class, config, dtype)
        module, found = model_class.from_pretrained(
            **self.origin, config=config, output_loading_info=True, **dtype
        )
        if missing := sorted(found["missing_keys"]):
            lacking = f"{counted(len(missing), 'weight')}, such as {missing[0]}"
            self.notes.append(f"the checkpoint lacks {lacking}: their values are random")
        return module

    def _from_config(self, model_class: Any, config: Any, arguments: dict[str, Any]) -> Any:
        # Only the Auto classes have a public way to build from a config, in its dtype.
        build = getattr(model_class, "from_config", None) or model_class._from_config
        if hasattr(model_class, "from_config"):
            arguments = arguments | {"trust_remote_code": self._options.trust_remote_code}
        if self._options.random_weights:
            self.notes.append("the weights are random, from a fixed seed")
            return build(config, **arguments)
        # Fake tensors have a shape and no data. The meta device would leave ops that do not lower.
        with fake_tensor.FakeTensorMode(allow_non_fake_inputs=True):
            with no_init_weights():
                module = build(config, **arguments)
            module.tie_weights()
        return module

    def _class_of(self, config: Any) -> Any:
        architecture = (config.architectures or [""])[0]
        for auto_class, target in (getattr(config, "auto_map", None) or {}).items():
            if str(target).endswith(f".{architecture}") and hasattr(transformers, auto_class):
                return getattr(transformers, auto_class)
        if architecture and hasattr(transformers, architecture):
            return getattr(transformers, architecture)
        why = (
            f"transformers {transformers.__version__} has no architecture '{architecture}'"
            if architecture
            else "the config names no architecture"
        )
        self.notes.append(f"{why}, so this is the base model, without a head; --task adds one")
        return transformers.AutoModel
