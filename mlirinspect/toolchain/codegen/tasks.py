"""LLVM's work, inside a worker. Each task yields which LLVM it uses, then its text, if any."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torch_mlir import ir
from torch_mlir.dialects import llvm as llvm_dialect

from mlirinspect.records.failure import Diagnostic
from mlirinspect.toolchain.base import MAX_MESSAGE_CHARS
from mlirinspect.toolchain.bindings.modules import to_diagnostic
from mlirinspect.toolchain.bindings.tasks import Tell, load
from mlirinspect.toolchain.bindings.toolchain import Bindings
from mlirinspect.toolchain.codegen.llvm_literals import with_portable_floats


def translate(tell: Tell, snapshot: str, options: Mapping[str, str]) -> Iterator[object]:
    yield "torch-mlir", Bindings().versions().get("llvm", "unknown")
    module = load(snapshot)
    _make_weights_external(module)

    def hear(reported: ir.Diagnostic) -> bool:
        tell(to_diagnostic(reported))
        return True

    with module.context.attach_diagnostic_handler(hear):
        yield llvm_dialect.translate_module_to_llvmir(module.operation)


def optimize(tell: Tell, text: str, options: Mapping[str, str]) -> Iterator[object]:
    def work(llvm: Any, module: Any, machine: Any) -> str:
        tuning = llvm.create_pipeline_tuning_options(speed_level=int(options.get("level", 2)))
        builder = llvm.create_pass_builder(machine, tuning)
        builder.getModulePassManager().run(module, builder)
        return str(module)

    return _with_llvmlite(tell, text, options, work)


def emit_asm(tell: Tell, text: str, options: Mapping[str, str]) -> Iterator[object]:
    return _with_llvmlite(
        tell, text, options, lambda _, module, machine: machine.emit_assembly(module)
    )


def _make_weights_external(module: ir.Module) -> None:
    """A snapshot names its weights but lacks their data, so they are left to the linker."""
    external = ir.Attribute.parse("#llvm.linkage<external>", module.context)
    for op in module.body.operations:
        if "value" in op.attributes and str(op.attributes["value"]).startswith("dense_resource"):
            del op.attributes["value"]
            op.attributes["linkage"] = external


def _with_llvmlite(
    tell: Tell, text: str, options: Mapping[str, str], work: Callable[[Any, Any, Any], str]
) -> Iterator[object]:
    import llvmlite.binding as llvm

    yield "llvmlite", ".".join(map(str, llvm.llvm_version_info))
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        module = llvm.parse_assembly(with_portable_floats(text))
        # An optimised module keeps the target that it was optimised for.
        module.triple = options.get("triple") or module.triple or llvm.get_process_triple()
        cpu, features = options.get("cpu", ""), options.get("features", "")
        if cpu == "native":
            cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
        machine = llvm.Target.from_triple(module.triple).create_target_machine(
            cpu, features, opt=int(options.get("level", 2)), reloc="pic", codemodel="default"
        )
        machine.set_asm_verbosity(True)
        module.data_layout = str(machine.target_data)
        module.verify()
        yield work(llvm, module, machine)
    except RuntimeError as error:
        tell(Diagnostic("error", " ".join(str(error).split())[:MAX_MESSAGE_CHARS]))
