"""LLVM's work, inside a worker. Each task yields which LLVM it uses, then its result."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torch_mlir import ir
from torch_mlir.dialects import llvm as llvm_dialect

from mlirinspect.process.serve import notify
from mlirinspect.records.failure import Diagnostic
from mlirinspect.toolchain.base import MAX_MESSAGE_CHARS, PassResult
from mlirinspect.toolchain.bindings.modules import to_diagnostic
from mlirinspect.toolchain.bindings.tasks import load
from mlirinspect.toolchain.bindings.toolchain import Bindings
from mlirinspect.toolchain.codegen.llvm_literals import with_portable_floats
from mlirinspect.toolchain.codegen.steps import LlvmInUse

_Replies = Iterator[LlvmInUse | PassResult]


def translate(snapshot: str, options: Mapping[str, str]) -> _Replies:
    yield LlvmInUse("torch-mlir", Bindings().versions().get("llvm", "unknown"))
    module = load(snapshot)
    _make_weights_external(module)
    said = []

    def keep(reported: ir.Diagnostic) -> bool:
        said.append(to_diagnostic(reported))
        notify(said[-1])
        return True

    with module.context.attach_diagnostic_handler(keep):
        text = llvm_dialect.translate_module_to_llvmir(module.operation)
    yield PassResult(ir=text, diagnostics=tuple(said))


def optimize(text: str, options: Mapping[str, str]) -> _Replies:
    def work(llvm: Any, module: Any, machine: Any) -> str:
        tuning = llvm.create_pipeline_tuning_options(speed_level=int(options.get("level", 2)))
        builder = llvm.create_pass_builder(machine, tuning)
        builder.getModulePassManager().run(module, builder)
        return str(module)

    return _with_llvmlite(text, options, work)


def emit_asm(text: str, options: Mapping[str, str]) -> _Replies:
    return _with_llvmlite(text, options, lambda _, module, machine: machine.emit_assembly(module))


def _make_weights_external(module: ir.Module) -> None:
    """A snapshot names its weights but lacks their data, so they are left to the linker."""
    external = ir.Attribute.parse("#llvm.linkage<external>", module.context)
    for op in module.body.operations:
        if "value" in op.attributes and str(op.attributes["value"]).startswith("dense_resource"):
            del op.attributes["value"]
            op.attributes["linkage"] = external


def _with_llvmlite(
    text: str, options: Mapping[str, str], work: Callable[[Any, Any, Any], str]
) -> _Replies:
    import llvmlite.binding as llvm

    yield LlvmInUse("llvmlite", ".".join(map(str, llvm.llvm_version_info)))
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
        yield PassResult(ir=work(llvm, module, machine))
    except RuntimeError as error:
        message = " ".join(str(error).split())[:MAX_MESSAGE_CHARS]
        yield PassResult(diagnostics=(Diagnostic("error", message),))
