"""Hugging Face models, by id or from a folder. The config says which class to build."""

import re
from pathlib import Path

from mlirinspect.errors import InputError, MlirInspectError, SetupError, unknown
from mlirinspect.pytorch.model import Model
from mlirinspect.records.options import ModelOptions
from mlirinspect.records.origin import public_path
from mlirinspect.sources.model import ModelSource
from mlirinspect.wording import first_line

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
_NO_NETWORK = ("Connect", "Timeout", "Offline", "LocalEntryNotFound", "Proxy")


class HuggingFaceModel(ModelSource):
    own_options = ModelOptions

    def __init__(self, model_id: str, options: ModelOptions) -> None:
        if not model_id:
            raise InputError("hf: needs a model id", "For example: hf:distilbert/distilgpt2")
        if options.task and options.task not in _TASKS:
            raise unknown("task", options.task, _TASKS)
        for dimension in options.dynamic:
            if dimension not in ("seq", "batch"):
                raise unknown("dynamic dimension", dimension, ("seq", "batch"))
        self._id = model_id
        self._options = options
        is_folder = Path(model_id).is_dir()
        self.name = Path(model_id).resolve().name if is_folder else model_id.rpartition("/")[2]
        self.description = public_path(model_id) if is_folder else f"hf:{model_id}"

    def build(self) -> Model:
        from mlirinspect.pytorch.huggingface import load_model

        try:
            return load_model(self._id, _TASKS.get(self._options.task or ""), self._options)
        except MlirInspectError:
            raise
        except Exception as error:
            raise self._explain(error) from None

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
            hint = "Add --no-weights to build it from its config alone."
            return InputError(f"{self.description} has no weights that transformers reads", hint)
        hint = "Check that transformers can load it with `from_pretrained`."
        return InputError(f"cannot load {self.description}: {said}", hint)
