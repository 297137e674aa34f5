"""From ONNX to torch IR that can be traced, and that gives ONNX Runtime's values."""

from dataclasses import replace

from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.progress import Progress
from mlirinspect.records.options import OnnxOptions
from mlirinspect.records.workaround import FixRequest, Workaround
from mlirinspect.sources.onnx_file.source import OnnxFile
from mlirinspect.workarounds.translation.from_onnx.conversion import Converter
from mlirinspect.workarounds.translation.from_onnx.graph import OnnxGraph
from mlirinspect.workarounds.translation.from_onnx.search import OnnxSearch
from mlirinspect.workarounds.translation.original import Original, Translation


def translation_of(
    original: Original,
    file: OnnxFile | None,
    experiments: Experiments,
    request: FixRequest,
    progress: Progress,
) -> Translation:
    """Without its file, the graph is made again from the IR. This may raise CannotEvaluate."""
    if file:
        graph = OnnxGraph.of_file(file.onnx_model(), original.origins)
        original = replace(original, dimension_names=graph.dimension_names)
    else:
        graph = OnnxGraph.of_ir(original)
    search = OnnxSearch(Converter(original, graph, experiments), request, progress)
    return search.translation(file.advised_opset if file else None)


def workarounds_in(options: OnnxOptions) -> tuple[Workaround, ...]:
    found = []
    for setting in options.dim:
        name, _, size = (each.strip() for each in setting.rpartition("="))
        replacement = f"the size {size}, as --dim says"
        found.append(Workaround("interface", f"the dynamic dimension {name}", replacement))
    if options.opset:
        found.append(Workaround("option", "the model's opset", f"--opset {options.opset}"))
    return tuple(found)
