"""How many ops of PyTorch's `op_db` `fix` gets through TOSA when it has only their IR or ONNX.

python -m benchmarks.fixes.other_sources [NAME...] [--every N] [--start N]

Each op is saved in both forms. A form counts if it fails as it is, and is fixed if `fix` says so
and stock `torch-mlir-opt` lowers what `emit` then writes.
"""

import argparse
import contextlib
import io
import subprocess
from collections import Counter

import torch

import mlirinspect
from benchmarks.fixes.workarounds import subjects
from mlirinspect.process import scratch_folder
from mlirinspect.pytorch.export import export, quietly
from mlirinspect.pytorch.importer import import_program
from mlirinspect.pytorch.model import Model
from mlirinspect.toolchain import bundled_opt

STOCK = "torchdynamo-export-to-torch-backend-pipeline,torch-backend-to-tosa-backend-pipeline"
LIMITS = {"timeout": 20, "memory_limit": "2G", "budget": 60, "jobs": 1, "no_reasons": True}
SAVE_AS = {
    "mlirbc": lambda module, args, file: import_program(export(Model(module, args)), file),
    "onnx": lambda module, args, file: torch.onnx.export(module, args, file, dynamo=False),
}


def outcome_of(file):
    try:
        run = mlirinspect.fix(file, output=file.with_suffix(f"{file.suffix}.run"), **LIMITS)
    except mlirinspect.InputError as refusal:
        return "is refused", refusal.message
    if run.status != "lowered":
        left = [each.op for each in run.fix.unfixed]
        return run.status, "; ".join([*left, *run.fix.notes, *run.manifest.unproved])
    if not run.fix.workarounds:
        return "needs nothing", ""
    mlirinspect.emit(run.path, "torch", output=(emitted := file.with_suffix(f"{file.suffix}.mlir")))
    legal = ",".join(run.manifest.options.backend_legal_ops)
    passes = STOCK.replace(",", f"{{backend-legal-ops={legal}}},") if legal else STOCK
    command = [bundled_opt(), f"--pass-pipeline=builtin.module({passes})", emitted]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        return "fails with stock", done.stderr
    return "fixed", ", ".join(each.op for each in run.fix.workarounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=8)
    parser.add_argument("--start", type=int, default=0)
    parser.add_argument("names", nargs="*")
    options, counts = parser.parse_args(), {each: Counter() for each in SAVE_AS}
    ops = list(subjects(0))
    chosen = [x for x in ops if x[0] in options.names] or ops[options.start :: options.every]
    with scratch_folder() as scratch:
        for name, samples in chosen:
            for form, save in SAVE_AS.items():
                torch.manual_seed(0)
                file = scratch / f"{name}.{form}"
                with (
                    contextlib.suppress(Exception),
                    quietly(),
                    contextlib.redirect_stdout(io.StringIO()),
                ):
                    save(*next(samples()), file)
                if file.exists():
                    outcome, detail = outcome_of(file)
                    counts[form][outcome] += 1
                    print(f"{file.name}: {outcome}  {detail[:300]}", flush=True)
    for form, outcomes in counts.items():
        print(form, dict(outcomes))
    return int(any(each["fails with stock"] for each in counts.values()))


if __name__ == "__main__":
    raise SystemExit(main())
