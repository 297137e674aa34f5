"""Generated inputs call no sound model wrong: small architectures of transformers, and the zoo.

python -m benchmarks.values.false_mismatches [zoo] [MODEL_TYPE...]

Each architecture gets two small layers of seeded weights, and goes through `check`, or through
`fix` if it does not lower. The pipelines take turns. A mismatch is printed with its blockers, since
only those can tell a true one from a false one.
"""

import sys
import tempfile
import tomllib
from collections import Counter
from itertools import cycle
from pathlib import Path

import transformers

import mlirinspect

EXPERTS = "mixtral qwen2_moe qwen3_moe olmoe granitemoe phimoe"
TEXT = (
    "albert bart bert bloom cohere deberta-v2 electra falcon gpt2 gpt_neox gptj granite llama "
    "mistral mpnet olmo2 opt phi3 qwen2 qwen3 roberta stablelm"
)
IMAGES_AND_SOUND = "beit dinov2 hubert vit"
SMALL = {
    **dict.fromkeys(("hidden_size", "d_model", "embedding_size", "word_embed_proj_dim"), 32),
    **dict.fromkeys(("intermediate_size", "ffn_dim", "encoder_ffn_dim", "decoder_ffn_dim"), 48),
    **dict.fromkeys(("moe_intermediate_size", "shared_expert_intermediate_size"), 16),
    **dict.fromkeys(("num_hidden_layers", "encoder_layers", "decoder_layers"), 2),
    **dict.fromkeys(("num_attention_heads", "num_key_value_heads", "decoder_attention_heads"), 2),
    **dict.fromkeys(("num_experts", "num_local_experts"), 4),
    "num_experts_per_tok": 2,
    "rotary_dim": 8,
    "image_size": 32,
    "initializer_range": 0.2,
    "vocab_size": 128,
    "pad_token_id": 1,
    "conv_dim": [8] * 7,
}


def architectures(names, folder):
    for name, pipeline in zip(names, cycle(("tosa", "linalg"))):
        usual = transformers.AutoConfig.for_model(name)
        sizes = {usual.attribute_map.get(key, key): each for key, each in SMALL.items()}
        sizes = {key: each for key, each in sizes.items() if key in usual.to_dict()}
        transformers.AutoConfig.for_model(name, **sizes).save_pretrained(folder / name)
        is_text = name not in IMAGES_AND_SOUND.split()
        yield (
            folder / name,
            {"random_weights": True, "pipeline": pipeline}
            | ({"seq_len": 16, "attention_mask": True} if is_text else {}),
        )


def zoo():
    manifest = tomllib.loads((Path(__file__).parents[2] / "examples/zoo.toml").read_text())
    for model in manifest["model"]:
        is_beyond_tosa = "dynamic" in model or "t5" in model["source"]
        yield (
            model["source"],
            {"dynamic": model.get("dynamic"), "pipeline": "linalg" if is_beyond_tosa else "tosa"},
        )


def outcome_of(source, options, output):
    run = mlirinspect.check(source, diagnose=False, output=output, force=True, **options)
    if not run.check:
        run = mlirinspect.fix(source, output=output, force=True, **options)
    elif run.failure:
        run = mlirinspect.check(source, output=output, force=True, **options)
    if not run.check:
        return "does not lower", run.failure.brief
    if run.failure:
        ops = [each.op for each in run.blockers]
        return (
            "mismatch",
            f"on {run.check.tried_on[-1].name}, {run.failure.brief}: {ops}",
        )
    unstable = sum(each.unstable for each in run.check.tried_on)
    return run.status, f"{len(run.check.tried_on)} sets, {unstable} unstable values"


if __name__ == "__main__":
    wanted, tally = sys.argv[1:] or f"zoo {EXPERTS} {TEXT} {IMAGES_AND_SOUND}".split(), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        small = architectures([each for each in wanted if each != "zoo"], Path(scratch))
        for source, options in (*small, *(zoo() if "zoo" in wanted else ())):
            try:
                outcome, detail = outcome_of(source, options, Path(scratch, "run"))
            except mlirinspect.InputError as refusal:
                outcome, detail = "refused", refusal.message
            tally[outcome] += 1
            print(
                f"{Path(source).name} through {options['pipeline']}: {outcome}: {detail}",
                flush=True,
            )
    print(dict(tally))
    sys.exit(int(tally["mismatch"] > 0))
