"""Sources that are larger than memory should be: a dump log of 1 GB, and a 7-billion Llama.

python -m benchmarks.speed.large_sources [log] [llama]
"""

import json
import sys
import tempfile
from pathlib import Path

import mlirinspect
from benchmarks.measure import MLIRINSPECT, Targets, cost_of

GB = 1 << 30
OPS_IN_A_DUMP = 20_000
LLAMA_7B = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 4096,
    "intermediate_size": 11008,
    "num_attention_heads": 32,
    "num_hidden_layers": 32,
    "vocab_size": 32000,
    "dtype": "float16",
}
LLAMA_7B_BYTES = 2 * 6_738_415_616


def write_log(file, size):
    """Dumps of about 2 MB. Each pass changes one op, so no two snapshots are equal."""
    kind = "!torch.vtensor<[1,128,768],f32>"
    ops = [
        f"    %{n + 1} = torch.aten.tanh %{n} : {kind} -> {kind}\n" for n in range(OPS_IN_A_DUMP)
    ]
    number = 0
    with file.open("w") as log:
        while log.tell() < size:
            ops[number] = ops[number].replace("tanh", "relu")
            log.write(f"// -----// IR Dump After Rewrite{number} (rewrite-{number}) //----- //\n")
            log.write(f"module {{\n  func.func @main(%0: {kind}) -> {kind} {{\n{''.join(ops)}")
            log.write(f"    return %{OPS_IN_A_DUMP} : {kind}\n  }}\n}}\n\n\n")
            number += 1
    return number


def log(folder, targets):
    costs = []
    for size in (GB // 16, GB):
        dumps = write_log(folder / "passes.log", size)
        run = folder / f"log-{size}"
        costs.append(cost_of(*MLIRINSPECT, "lower", folder / "passes.log", "-o", run))
        assert costs[-1].status == 0 and len(mlirinspect.Run(run).steps) == dumps
    small, large = costs
    what = "a log of 1 GB against one of 64 MB, with dumps of the same size"
    targets.at_most(f"memory, {what}", large.peak_bytes / 1e6, small.peak_bytes / 1e6, 1.5, "MB")
    targets.at_most(f"time, {what}", large.seconds, small.seconds, 20)


def llama(folder, targets):
    (folder / "llama").mkdir()
    (folder / "llama" / "config.json").write_text(json.dumps(LLAMA_7B))
    run = folder / "llama-run"
    cost = cost_of(
        *MLIRINSPECT, "lower", folder / "llama", "--no-weights", "--to", "tosa", "-o", run
    )
    lowered = mlirinspect.Run(run)
    assert lowered.blockers or (lowered.status, lowered.steps[-1].stage) == ("lowered", "tosa")
    print(f"Llama 7B without weights: {lowered.status}, in {cost.seconds:.0f} s")
    # 0.22 of the weights is 3 GB.
    targets.at_most(
        "its memory against its weights", cost.peak_bytes / 1e9, LLAMA_7B_BYTES / 1e9, 0.22, "GB"
    )


if __name__ == "__main__":
    targets = Targets()
    with tempfile.TemporaryDirectory() as scratch:
        for benchmark in (log, llama):
            if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
                benchmark(Path(scratch), targets)
    targets.exit()
