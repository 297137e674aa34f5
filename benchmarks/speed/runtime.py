"""Compiling and running a model's linalg, against iree-compile and IREE's runtime on the same IR.

python -m benchmarks.speed.runtime

IREE is at its quickest with the weights as arguments, so it gets them that way. Processor time is
counted over all processes. Neither side pays for loading its Python packages.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import iree.runtime
import numpy as np
import psutil
from iree.compiler.tools import binaries
from torch_mlir import ir

import mlirinspect
from benchmarks.measure import Targets
from mlirinspect.ir.bytecode import resources_in
from mlirinspect.process import Limits
from mlirinspect.runtime import LibraryJit
from mlirinspect.runtime.jit.schedule import value_of
from mlirinspect.toolchain import Bindings

MODELS = {
    "hf:distilbert/distilgpt2": np.arange(128)[None],
    "hf:microsoft/resnet-50": np.random.default_rng(0).normal(size=(1, 3, 224, 224)).astype("f"),
}
FOR_THIS_CPU = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
)


def processor_seconds():
    return sum(os.times()[:4]) + sum(
        sum(each.cpu_times()[:4]) for each in psutil.Process().children(True)
    )


def ours(linalg, passes, example):
    with Bindings() as toolchain:
        toolchain.run("module {}", (), Limits())
        start = processor_seconds()
        with LibraryJit().compile(toolchain, linalg, passes, Limits(), 600) as executable:
            [output] = executable([example]).outputs
        return processor_seconds() - start, output


def with_weights_as_arguments(linalg):
    # Only a new context keeps the names that the resources have in the file.
    module = ir.Module.parse(linalg.read_bytes(), ir.Context())
    resources, weights = resources_in(linalg), []
    [function] = module.body.operations
    block = function.regions[0].blocks[0]
    for op in list(block.operations):
        if (
            op.operation.name == "arith.constant"
            and np.prod(getattr(op.result.type, "shape", ())) > 16
            and not getattr(op.attributes["value"], "is_splat", False)
        ):
            weights.append(np.array(value_of(op.operation, resources)))
            op.result.replace_all_uses_with(block.add_argument(op.result.type, op.location))
            op.erase()
    results = function.attributes["function_type"].value.results
    type_ = ir.FunctionType.get([each.type for each in block.arguments], results, module.context)
    function.attributes["function_type"] = ir.TypeAttr.get(type_, module.context)
    return str(module), weights


def by_iree(linalg, example):
    text, weights = with_weights_as_arguments(linalg)
    start = processor_seconds()
    command = [binaries.find_tool("iree-compile"), *FOR_THIS_CPU, "-"]
    compiled = subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout
    module = iree.runtime.load_vm_flatbuffer(compiled, driver="local-sync")
    output = np.array(module.main(example, *weights).to_host())
    return processor_seconds() - start, output


if __name__ == "__main__":
    targets = Targets()
    for source, example in MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            run, linalg = (
                mlirinspect.lower(source, output=Path(folder, "run")),
                Path(folder, "linalg.mlirbc"),
            )
            mlirinspect.emit(run, "linalg", output=linalg)
            passes = [each for each in run.manifest.plan.passes if each.stage == "llvm"]
            (own, output), (other, expected) = (
                ours(linalg, passes, example),
                by_iree(linalg, example),
            )
        np.testing.assert_allclose(output, expected, rtol=1e-3, atol=1e-3)
        targets.at_most(f"{source}, processor time", own, other, 1)
    targets.exit()
