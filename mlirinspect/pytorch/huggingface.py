"""Builds a Hugging Face model. Its config says which class, unless the user names a task."""

import contextlib
from typing import Any

import torch
import transformers
from transformers.initialization import no_init_weights

from mlirinspect.pytorch.example_inputs import example_inputs
from mlirinspect.pytorch.export import quietly
from mlirinspect.pytorch.model import Model
from mlirinspect.records.options import ModelOptions


def load_model(model_id: str, auto_class: str | None, options: ModelOptions) -> Model:
    # Fake tensors have a shape and no data. The meta device would leave ops that do not lower.
    fake = torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True)
    with fake if options.no_weights else contextlib.nullcontext():
        # Seeded, because a task's head may have no pretrained weights.
        with quietly(), torch.random.fork_rng(devices=()):
            torch.manual_seed(0)
            module = _load(model_id, auto_class, options).eval()
        inputs, dynamic_shapes = example_inputs(module, options)
    return Model(module, (), inputs, dynamic_shapes, has_weights=not options.no_weights)


def _load(model_id: str, auto_class: str | None, options: ModelOptions) -> Any:
    trust = options.trust_remote_code
    config = transformers.AutoConfig.from_pretrained(model_id, trust_remote_code=trust)
    for part in (config, *(getattr(config, name, None) for name in config.sub_configs)):
        if part and hasattr(part, "use_cache"):
            part.use_cache = False
    model_class = getattr(transformers, auto_class) if auto_class else _class_of(config)
    remote = {"trust_remote_code": trust} if model_class.__name__.startswith("Auto") else {}
    if not options.no_weights:
        return model_class.from_pretrained(model_id, config=config, **remote)
    # Only the Auto classes have a public way to build from a config, in its dtype.
    build = getattr(model_class, "from_config", None) or model_class._from_config
    with no_init_weights():
        module = build(config, **remote)
    module.tie_weights()
    return module


def _class_of(config: Any) -> Any:
    architecture = (config.architectures or ["AutoModel"])[0]
    for auto_class, target in (getattr(config, "auto_map", None) or {}).items():
        if str(target).endswith(f".{architecture}") and hasattr(transformers, auto_class):
            return getattr(transformers, auto_class)
    return getattr(transformers, architecture, transformers.AutoModel)
