"""LLVM's work, inside a worker. Each task yields which LLVM it uses, then its result."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from torch_mlir import ir
from torch_mlir.dialects import llvm as llvm_dialect
from torch_mlir.passmanager import PassManager

from mlirinspect.process.serve import notify
from mlirinspect.records.failure import Diagnostic
from mlirinspect.records.origin import LABEL
from mlirinspect.toolchain.base import MAX_MESSAGE_CHARS, PassResult
from mlirinspect.toolchain.bindings.modules import to_diagnostic
from mlirinspect.toolchain.bindings.tasks import load
from mlirinspect.toolchain.bindings.toolchain import Bindings
from mlirinspect.toolchain.codegen import line_tables
from mlirinspect.toolchain.codegen.llvm_literals import with_portable_floats
from mlirinspect.toolchain.codegen.steps import LlvmInUse

_Replies = Iterator[LlvmInUse | PassResult]


def translate(snapshot: str, options: Mapping[str, str]) -> _Replies:
    yield LlvmInUse("torch-mlir", Bindings().versions().get("llvm", "unknown"))
    # Debug information of the user's own is left as it is.
    traced = bool(LABEL.search(snapshot)) and "#llvm.di_" not in snapshot
    module = load(line_tables.with_origins_as_lines(snapshot) if traced else snapshot)
    if traced:
        PassManager.parse(line_tables.ADD_SCOPES, module.context).run(module.operation)
    _make_weights_external(module)
    said = []

    def keep(reported: ir.Diagnostic) -> bool:
        said.append(to_diagnostic(reported))
        notify(said[-1])
        return True

    with module.context.attach_diagnostic_handler(keep):
        text = llvm_dialect.translate_module_to_llvmir(module.operation)
    if traced:
        text = line_tables.lines_to_comments(text)
    yield PassResult(ir=text, diagnostics=tuple(said))


def optimize(text: str, options: Mapping[str, str]) -> _Replies:
    def optimized(source: str) -> str:
        llvm, module, machine = _parse(source, options)
        tuning = llvm.create_pipeline_tuning_options(speed_level=int(options.get("level", 2)))
        builder = llvm.create_pass_builder(machine, tuning)
        builder.getModulePassManager().run(module, builder)
        return str(module)

    def with_origins() -> str:
        return line_tables.lines_to_comments(optimized(line_tables.comments_to_lines(text)))

    return _with_llvmlite(
        with_origins if line_tables.has_comments(text) else partial(optimized, text)
    )


def emit_asm(text: str, options: Mapping[str, str]) -> _Replies:
    def emitted(source: str) -> str:
        _, module, machine = _parse(source, options)
        return str(machine.emit_assembly(module))

    def with_origins() -> str:
        assembly = emitted(text)
        return line_tables.with_comments_from(
            emitted(line_tables.comments_to_lines(text)), assembly
        )

    return _with_llvmlite(
        with_origins if line_tables.has_comments(text) else partial(emitted, text)
    )


def _make_weights_external(module: ir.Module) -> None:
    """A snapshot names its weights but lacks their data, so they are left to the linker."""
    external = ir.Attribute.parse("#llvm.linkage<external>", module.context)
    for op in module.body.operations:
        if "value" in op.attributes and str(op.attributes["value"]).startswith("dense_resource"):
            del op.attributes["value"]
            op.attributes["linkage"] = external


def _with_llvmlite(work: Callable[[], str]) -> _Replies:
    import llvmlite.binding as llvm

    yield LlvmInUse("llvmlite", ".".join(map(str, llvm.llvm_version_info)))
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        yield PassResult(ir=work())
    except RuntimeError as error:
        message = " ".join(str(error).split())[:MAX_MESSAGE_CHARS]
        yield PassResult(diagnostics=(Diagnostic("error", message),))


def _parse(text: str, options: Mapping[str, str]) -> tuple[Any, Any, Any]:
    """Parse LLVM IR, and return llvmlite's binding, the module and its target machine."""
    import llvmlite.binding as llvm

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
    return llvm, module, machine
