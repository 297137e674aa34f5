"""Hugging Face models, built from tiny random configs and saved to a folder."""

import functools
import http.server
import json
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch
import transformers as hf

import mlirinspect
from mlirinspect.sources import resolve
from mlirinspect.sources.base import NO_WEIGHTS
from tests.importing import capture_with
from tests.support import cli

SIZES = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
TEXT = SIZES | {"vocab_size": 11, "max_position_embeddings": 16}
VISION = SIZES | {"image_size": 8, "patch_size": 4}
MODELS = {
    "clip": lambda: hf.CLIPModel(hf.CLIPConfig(text_config=TEXT, vision_config=VISION)),
    "llava": lambda: hf.LlavaForConditionalGeneration(
        hf.LlavaConfig(
            vision_config=hf.CLIPVisionConfig(**VISION),
            text_config=hf.LlamaConfig(**TEXT),
            image_token_index=10,
        )
    ),
    "llama": lambda: hf.LlamaForCausalLM(
        hf.LlamaConfig(**SIZES, vocab_size=11, max_position_embeddings=16, tie_word_embeddings=True)
    ),
    "bert": lambda: hf.BertForMaskedLM(hf.BertConfig(**SIZES, vocab_size=11)),
    "t5": lambda: hf.T5ForConditionalGeneration(
        hf.T5Config(vocab_size=11, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    ),
    "vit": lambda: hf.ViTForImageClassification(hf.ViTConfig(**SIZES, image_size=8, patch_size=4)),
    "wav2vec2": lambda: hf.Wav2Vec2ForCTC(
        hf.Wav2Vec2Config(
            **SIZES,
            conv_dim=[4],
            conv_kernel=[4000],
            conv_stride=[4000],
            num_conv_pos_embeddings=2,
            num_conv_pos_embedding_groups=1,
        )
    ),
    "spectrogram": lambda: hf.ASTModel(hf.ASTConfig(**SIZES, max_length=20, num_mel_bins=16)),
    "frames": lambda: hf.Wav2Vec2BertModel(
        hf.Wav2Vec2BertConfig(**SIZES, feature_projection_input_dim=6)
    ),
    "video": lambda: hf.VideoMAEModel(hf.VideoMAEConfig(**VISION, num_frames=2)),
    "whisper": lambda: hf.WhisperForConditionalGeneration(
        hf.WhisperConfig(
            **dict.fromkeys(("d_model", "encoder_ffn_dim", "decoder_ffn_dim", "num_mel_bins"), 8),
            **dict.fromkeys(("encoder_layers", "encoder_attention_heads"), 1),
            **dict.fromkeys(("decoder_layers", "decoder_attention_heads"), 1),
            **dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id"), 1),
            decoder_start_token_id=1,
            vocab_size=11,
            max_source_positions=5,
        )
    ),
}


@pytest.fixture
def imported(toolchain):
    return functools.partial(capture_with, toolchain, to="torch")


@pytest.fixture
def saved():
    def save(name):
        MODELS[name]().save_pretrained(name)
        return name

    return save


def signature_of(run):
    """The shapes of the arguments, and that of the first result."""
    arguments, _, results = re.search(r"func.func @main.*", run.steps[0].ir)[0].partition("->")
    return re.findall(r"<(\[.*?\])", arguments), re.search(r"<(\[.*?\])", results)[1]


@pytest.mark.parametrize(
    ("name", "options", "arguments", "result"),
    [
        ("llama", {"seq_len": 6, "dynamic": "seq"}, ["[1,?]"], "[1,?,11]"),
        (
            "bert",
            {"seq_len": 6, "task": "text-classification", "attention_mask": True},
            ["[1,6]", "[1,6]"],
            "[1,2]",
        ),
        ("t5", {"seq_len": 6}, ["[1,6]", "[1,6]"], "[1,6,11]"),
        ("vit", {"dynamic": "batch"}, ["[?,3,8,8]"], "[?,2]"),
        ("wav2vec2", {}, ["[1,16000]"], "[1,4,32]"),
        ("spectrogram", {}, ["[1,20,16]"], "[1,3,8]"),
        ("frames", {"attention_mask": True}, ["[1,100,6]", "[1,100]"], "[1,100,8]"),
        ("video", {}, ["[1,2,3,8,8]"], "[1,4,8]"),
        ("whisper", {"seq_len": 6}, ["[1,8,10]", "[1,6]"], "[1,6,11]"),
    ],
)
def test_the_config_gives_the_class_and_inputs(name, options, arguments, result, saved, imported):
    run = imported(saved(name), **options)
    assert run.failure is None
    assert signature_of(run) == (arguments, result)
    assert any(o.file.startswith("transformers/models/") for o in run.origins if o.file)


@pytest.mark.parametrize(
    ("name", "options", "arguments", "towers"),
    [
        ("clip", {"no_weights": True}, ["[1,16]", "[1,3,8,8]"], ("text_model", "vision_model")),
        # The image has four patches, each of which takes the place of a token.
        ("llava", {"seq_len": 6}, ["[1,10]", "[1,3,8,8]"], ("vision_tower", "language_model")),
    ],
)
def test_every_tower_is_traced(name, options, arguments, towers, saved, imported):
    run = imported(saved(name), **options)
    assert run.failure is None and signature_of(run)[0] == arguments
    traced = {part for origin in run.origins for part in (origin.module or "").split(".")}
    assert traced >= set(towers)
    assert not any("do not reach" in note for note in run.notes)


def test_an_unknown_architecture_is_said_to_lose_its_head(saved, imported):
    config = Path(saved("llama"), "config.json")
    config.write_text(config.read_text().replace("LlamaForCausalLM", "LlamaForGuessing"))
    run = imported("llama", seq_len=6)
    assert signature_of(run)[1] == "[1,6,8]"
    assert "no architecture 'LlamaForGuessing'" in run.notes[0] and "without a head" in run.notes[0]


@pytest.mark.parametrize("name", ["llama", "t5"])
def test_a_decode_step_gives_the_logits_of_the_whole_sequence(name, saved):
    whole = resolve(saved(name), None, {"seq_len": 6}).model
    step = resolve(name, None, {"seq_len": 6, "decode": True}).model
    tokens = whole.kwargs["input_ids"]
    inputs = {"input_ids": tokens}
    if name == "t5":
        inputs = {"input_ids": whole.kwargs["decoder_input_ids"], "decoder_input_ids": tokens}
    with torch.no_grad():
        expected, found = whole.module(**inputs).logits, step.module(**step.kwargs)
    torch.testing.assert_close(found["logits"][:, 0], expected[:, 3])
    filled = [keys[0].any(dim=(0, 1, 3)).sum() for keys in (step.kwargs["keys"], found["keys"])]
    assert filled == [3, 4]


def test_a_decode_step_takes_its_cache_as_arguments_in_the_chosen_dtype(saved, imported):
    run = imported(saved("llama"), seq_len=6, decode=True, dtype="bf16")
    assert signature_of(run) == (["[1,1]", "[]", "[1,2,6,4]", "[1,2,6,4]"], "[1,1,11]")
    assert "[1,2,6,4],bf16>" in run.steps[0].ir


def test_the_config_is_changed_in_every_tower(saved):
    options = {"config": ("num_hidden_layers=2", "vision_config.image_size=12")}
    model = resolve(saved("clip"), None, options | {"random_weights": True}).model
    towers = model.module.text_model, model.module.vision_model
    assert [len(tower.encoder.layers) for tower in towers] == [2, 2]
    assert model.kwargs["pixel_values"].shape == (1, 3, 12, 12)


def test_a_revision_is_loaded_and_its_commit_stays_with_the_run(imported, tmp_path, monkeypatch):
    repository, commit = tmp_path / "cache" / "models--someone--tiny", "a1" * 20
    MODELS["llama"]().save_pretrained(repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "v2").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    run = imported("hf:someone/tiny", revision="v2", seq_len=2)
    assert imported(run).manifest.versions["model commit"] == commit
    assert "--revision v2" in run.manifest.command


def test_without_weights_the_ops_are_the_same(saved, imported):
    name, options = "llama", {"seq_len": 6}
    real = imported(saved(name), to="tosa", **options)
    Path(name, "model.safetensors").unlink()
    bare = imported(name, to="tosa", no_weights=True, **options)
    assert (bare.status, bare.origins) == ("lowered", real.origins)
    again = imported(bare, to=None, timeout=9)
    assert bare.notes == again.notes and NO_WEIGHTS in bare.notes
    assert again.manifest.command == f"{bare.manifest.command} --timeout 9"
    assert again.manifest.command.endswith("--no-weights --to tosa --timeout 9")
    with pytest.raises(mlirinspect.InputError, match="--no-weights"):
        imported(name, **options)


@pytest.mark.parametrize(
    ("name", "options", "complaint"),
    [
        ("llama", {"seq_len": 17}, "Use --seq-len 16 or less"),
        ("llama", {"task": "text-generaton"}, "Did you mean 'text-generation'"),
        ("llama", {"task": "image-classification"}, "Choose another --task"),
        ("llama", {"dynamic": "sequence"}, "Did you mean 'seq'|Choose from: seq"),
        ("llama", {"config": "hiden_size=4"}, "Did you mean 'hidden_size'"),
        ("llama", {"config": "hidden_size"}, "Write KEY=VALUE"),
        ("llama", {"config": "hidden_size=4"}, "Add --random-weights"),
        ("llama", {"dtype": "int8"}, "unknown dtype"),
        ("llama", {"revision": "v2"}, "no effect on the folder"),
        ("llama", {"decode": True, "dynamic": "seq"}, "has one token"),
        ("vit", {"decode": True}, "does not generate"),
        ("vit", {"dynamic": "seq"}, "have no sequence"),
        ("vit", {"attention_mask": True}, "takes no attention mask"),
    ],
)
def test_an_option_that_does_not_suit_is_explained(name, options, complaint, saved, imported):
    with pytest.raises(mlirinspect.InputError, match=complaint):
        imported(saved(name), **options)


REMOTE = """\
import pathlib, torch, transformers
pathlib.Path("was-run").touch()

class OwnConfig(transformers.PretrainedConfig):
    model_type = "own"

class OwnModel(transformers.PreTrainedModel):
    config_class = OwnConfig
    def __init__(self, config):
        super().__init__(config)
        self.embed = torch.nn.Embedding(config.vocab_size, 4)
        self.post_init()
    def forward(self, input_ids):
        return self.embed(input_ids)
"""


def test_remote_code_runs_only_with_the_flag(imported, tmp_path, monkeypatch):
    monkeypatch.setattr(hf.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    Path("own").mkdir()
    Path("own/code.py").write_text(REMOTE)
    classes = {"AutoConfig": "code.OwnConfig", "AutoModel": "code.OwnModel"}
    config = {"model_type": "own", "architectures": ["OwnModel"], "vocab_size": 5}
    Path("own/config.json").write_text(json.dumps(config | {"auto_map": classes}))
    with pytest.raises(mlirinspect.InputError, match="--trust-remote-code"):
        imported("own", no_weights=True)
    assert not Path("was-run").exists()
    run = imported("own", no_weights=True, trust_remote_code=True)
    assert "torch.aten.embedding" in run.steps[0].op_counts


def test_without_a_network_an_uncached_model_is_the_machines_fault(imported, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(mlirinspect.SetupError, match="cannot reach Hugging Face"):
        imported("hf:nobody/nothing")


def test_an_unknown_model_is_bad_input(tmp_path):
    class NoSuchModel(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()

        do_GET = do_HEAD

    with http.server.HTTPServer(("127.0.0.1", 0), NoSuchModel) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        environment = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        done = cli("lower", "hf:nobody/nothing", env=environment)
        hub.shutdown()
    assert done.returncode == 2
    assert "has no model 'nobody/nothing'" in done.stderr


def test_a_model_that_is_only_lowered_never_brings_pytorch_into_this_process():
    MODELS["llama"]().save_pretrained("tiny")
    script = "import sys, mlirinspect; mlirinspect.lower('tiny', to='tosa', output='apart')"
    subprocess.run(
        [sys.executable, "-c", f"{script}; assert 'torch' not in sys.modules"], check=True
    )
    apart, here = mlirinspect.Run("apart"), mlirinspect.lower("tiny", to="tosa")
    assert apart.steps[-1].ir == here.steps[-1].ir and apart.origins == here.origins
    assert (apart.notes, apart.manifest.versions) == (here.notes, here.manifest.versions)
