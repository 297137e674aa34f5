"""Hugging Face models, by id or from a folder. The config says which class to build."""

import re
from dataclasses import replace
from pathlib import Path

from mlirinspect.errors import InputError, MlirInspectError, SetupError, unknown
from mlirinspect.importing.result import Imported
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.pytorch.model import Model
from mlirinspect.records.options import ModelOptions
from mlirinspect.records.origin import public_path
from mlirinspect.sources.model import ModelSource
from mlirinspect.toolchain import Toolchain
from mlirinspect.wording import first_line, joined

_TASKS = {
    "feature-extraction": "AutoModel",
    "text-generation": "AutoModelForCausalLM",
    "text2text-generation": "AutoModelForSeq2SeqLM",
    "fill-mask": "AutoModelForMaskedLM",
    "text-classification": "AutoModelForSequenceClassification",
    "token-classification": "AutoModelForTokenClassification",
    "question-answering": "AutoModelForQuestionAnswering",
    "image-classification": "AutoModelForImageClassification",
    "object-detection": "AutoModelForObjectDetection",
    "semantic-segmentation": "AutoModelForSemanticSegmentation",
    "audio-classification": "AutoModelForAudioClassification",
    "automatic-speech-recognition": "AutoModelForSpeechSeq2Seq",
    "ctc": "AutoModelForCTC",
}
_DTYPES = {
    **dict.fromkeys(("float32", "f32", "fp32"), "float32"),
    **dict.fromkeys(("float16", "f16", "fp16"), "float16"),
    **dict.fromkeys(("bfloat16", "bf16"), "bfloat16"),
    **dict.fromkeys(("float64", "f64", "fp64"), "float64"),
}
_NO_NETWORK = ("Connect", "Timeout", "Offline", "LocalEntryNotFound", "Proxy")


class HuggingFaceModel(ModelSource):
    own_options = ModelOptions

    def __init__(self, model_id: str, options: ModelOptions) -> None:
        if not model_id:
            raise InputError("hf: needs a model id", "For example: hf:distilbert/distilgpt2")
        is_folder = Path(model_id).is_dir()
        if is_folder and options.revision:
            hint = "Leave it out, or name the model as hf:ID."
            raise InputError(f"--revision has no effect on the folder {model_id}", hint)
        self._id = model_id
        self._options = _checked(options)
        self._notes: tuple[str, ...] = ()
        self._commit: str | None = None
        self.name = Path(model_id).resolve().name if is_folder else model_id.rpartition("/")[2]
        self.description = public_path(model_id) if is_folder else f"hf:{model_id}"

    @property
    def is_needed_only_once(self) -> bool:
        """A failure's root cause is sought by exporting again, with other sizes or dtypes.

        The user's own code should run in the user's process, where they see what it prints.
        """
        options = self._options
        has_own_code = options.trust_remote_code or self._workarounds or self._chosen.get("import_")
        return not (options.dynamic or options.dtype or has_own_code)

    def build(self) -> Model:
        from mlirinspect.pytorch.huggingface.loading import load_model

        try:
            loaded = load_model(self._id, _TASKS.get(self._options.task or ""), self._options)
        except MlirInspectError:
            raise
        except Exception as error:
            raise self._explain(error) from None
        self._notes, self._commit = loaded.notes, loaded.commit
        return loaded.model

    def load(
        self, bytecode: Path, toolchain: Toolchain, limits: Limits, progress: Progress
    ) -> Imported:
        imported = super().load(bytecode, toolchain, limits, progress)
        from mlirinspect.pytorch.huggingface import loading

        notes = (*self._notes, *imported.notes)
        traced = {origin.module for origin in imported.provenance.origins if origin.module}
        if imported.failure:
            loading.refuse_if_eager_fails(self.model)
        elif missing := loading.towers_missing_from(self.model, traced):
            notes += (f"the example inputs do not reach {joined(missing)}: the IR is without it",)
        commit = {"model commit": self._commit} if self._commit else {}
        return replace(imported, notes=notes, versions=imported.versions | commit)

    def _explain(self, error: Exception) -> MlirInspectError:
        chain: list[BaseException] = [error]
        while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
            chain.append(cause)
        kinds = " ".join(type(each).__name__ for each in chain)
        statuses = {getattr(getattr(each, "response", None), "status_code", 0) for each in chain}
        said = first_line(error)
        if "trust_remote_code" in str(error):
            hint = "Read that code, then add --trust-remote-code to run it."
            return InputError(f"{self.description} needs code from its own repository", hint)
        if statuses & {401, 403, 404} and (revision := self._options.revision):
            message = f"Hugging Face has no revision '{revision}' of '{self._id}' that you may read"
            return InputError(message, "Check the id, and the branch, tag or commit.")
        if statuses & {401, 403, 404}:
            hint = "Check the id. A private or gated model needs `hf auth login`."
            return InputError(f"Hugging Face has no model '{self._id}' that you may read", hint)
        if any(word in kinds for word in _NO_NETWORK):
            hint = "Check the network and HF_HUB_OFFLINE, or give a local model folder."
            return SetupError(f"cannot reach Hugging Face, and '{self._id}' is not cached", hint)
        if "Unrecognized configuration class" in said:
            hint = "Choose another --task, or leave it out."
            return InputError(f"{self.description} has no model for {self._options.task}", hint)
        if re.search(r"(?:no|have a) file named", said):
            hint = "Add --random-weights or --no-weights to build it from its config alone."
            return InputError(f"{self.description} has no weights that transformers reads", hint)
        if isinstance(error, ImportError) and (needed := re.search(r"requires the (\S+) ", said)):
            hint = f"Install it with: pip install {needed[1].lower()}"
            return SetupError(f"{self.description} needs the package {needed[1]}", hint)
        if "ignore_mismatched_sizes" in str(error):
            message = f"the weights of {self.description} do not have the shapes of this config"
            return InputError(message, "Add --random-weights or --no-weights.")
        hint = "Check that transformers can load it with `from_pretrained`."
        return InputError(f"cannot load {self.description}: {said}", hint)


def _checked(options: ModelOptions) -> ModelOptions:
    """Refuse options that cannot hold, and give the dtype PyTorch's name for it."""
    if options.task and options.task not in _TASKS:
        raise unknown("task", options.task, _TASKS)
    for dimension in options.dynamic:
        if dimension not in ("seq", "batch"):
            raise unknown("dynamic dimension", dimension, ("seq", "batch"))
    if options.no_weights and options.random_weights:
        raise InputError("--no-weights and --random-weights exclude each other", "Give only one.")
    if options.decode and "seq" in options.dynamic:
        hint = "Leave out --dynamic seq, and choose the cache's length with --seq-len."
        raise InputError("a decode step has one token, and a cache of fixed length", hint)
    dtype = options.dtype and str(options.dtype).removeprefix("torch.")
    if dtype and dtype not in _DTYPES:
        raise unknown("dtype", dtype, _DTYPES.values())
    return replace(options, dtype=_DTYPES.get(dtype or ""))
