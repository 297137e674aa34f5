"""Removes a property from a PyTorch or ONNX model itself, and imports the model again.

That is slower than editing its IR, but it is the very change that its user would make.
"""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.root_causes.inputs import Axis, Input
from mlirinspect.diagnose.root_causes.trials import Changed, RemovalTrials
from mlirinspect.ir.arrays import dtype_of
from mlirinspect.ir.generic import parse_generic
from mlirinspect.progress import Progress
from mlirinspect.pytorch.model import Model
from mlirinspect.records.options import OnnxOptions
from mlirinspect.sources import Source
from mlirinspect.sources.onnx_file.source import OnnxFile
from mlirinspect.sources.python_model import LiveModel
from mlirinspect.toolchain import Form

_ONNX_SIZE = 8


class _Reimport:
    def __init__(self, experiments: Experiments, trials: RemovalTrials) -> None:
        self._experiments = experiments
        self._trials = trials

    def _imported(self, source: Source, how: str = "") -> Changed | None:
        file, limits = self._trials.new_file(), self._experiments.limits
        with self._experiments.borrow() as toolchain, contextlib.closing(source):
            imported = source.load(file, toolchain, limits, Progress())
            if imported.failure:
                return None
            ir = toolchain.run(file, (), limits, form=Form.GENERIC).ir or ""
        return Changed(parse_generic(ir), imported.provenance.origins, file, how=how)


class InModel(_Reimport):
    def __init__(
        self, model: Model, inputs: Sequence[Input], experiments: Experiments, trials: RemovalTrials
    ) -> None:
        super().__init__(experiments, trials)
        self._model = model
        self._tensors = [each for each in inputs if each.tensor]

    @property
    def dimensions(self) -> Mapping[str, Sequence[tuple[int, int]]]:
        from mlirinspect.pytorch.variations.inputs import dimensions_of

        return dimensions_of(self._model)

    @classmethod
    def of(
        cls,
        source: Source,
        inputs: Sequence[Input],
        experiments: Experiments,
        trials: RemovalTrials,
    ) -> "InModel | None":
        """Return None unless the source is a module, whose example tensors are these inputs."""
        # The model is built again, and its prints must not end up in our JSON.
        with contextlib.redirect_stdout(sys.stderr):
            if not (model := source.model):
                return None
        from mlirinspect.pytorch.variations.inputs import tensors_of

        own = cls(model, inputs, experiments, trials)
        return own if len(tensors_of(model)) == len(own._tensors) else None

    def with_static(self, choices: Iterable[Sequence[Axis]]) -> Iterator[Changed | None]:
        from mlirinspect.pytorch.variations.inputs import with_static

        for axes in choices:
            places = {(self._tensors.index(each), dimension) for each, dimension in axes}
            yield self._exported(partial(with_static, self._model, places))

    def with_dtype(self, inputs: Sequence[Input], element: str, *, weights: bool) -> Changed | None:
        from mlirinspect.pytorch.variations.inputs import with_dtype

        places = set(map(self._tensors.index, inputs))
        dtype = str(dtype_of(element))
        return self._exported(partial(with_dtype, self._model, places, dtype, weights=weights))

    def _exported(self, change: Callable[[], Model]) -> Changed | None:
        try:
            model = change()
        except Exception:
            # Not every module can be copied, nor every input converted.
            return None
        return self._imported(LiveModel(model, None, None, None))


class InOnnx(_Reimport):
    def __init__(
        self,
        source: OnnxFile,
        options: OnnxOptions,
        experiments: Experiments,
        trials: RemovalTrials,
    ) -> None:
        from mlirinspect.sources.onnx_file.reading import read_graph

        super().__init__(experiments, trials)
        assert source.file
        self._file, self._options = source.file, options
        graph = read_graph(source.file, options).graph
        initialized = {each.name for each in graph.initializer}
        self._inputs = [each for each in graph.input if each.name not in initialized]
        self.names = [each.name for each in self._inputs]
        self.dimensions: dict[str, list[tuple[int, int]]] = {}
        for place, value in enumerate(self._inputs):
            for axis, size in enumerate(value.type.tensor_type.shape.dim):
                if size.dim_param:
                    self.dimensions.setdefault(size.dim_param, []).append((place, axis))

    def with_static(self, choices: Iterable[Sequence[Axis]]) -> Iterator[Changed | None]:
        for axes in choices:
            settings = dict.fromkeys(f"{self._name_of(each)}={_ONNX_SIZE}" for each in axes)
            options = replace(self._options, dim=(*self._options.dim, *settings))
            how = " ".join(f"--dim {each}" for each in settings)
            yield self._imported(OnnxFile(self._file, options), how)

    def with_dtype(self, inputs: Sequence[Input], element: str, *, weights: bool) -> Changed | None:
        """Return None, since we have no way to convert an ONNX model to another dtype."""
        return None

    def _name_of(self, axis: Axis) -> str:
        value = self._inputs[axis.input.place]
        name: str = value.type.tensor_type.shape.dim[axis.dimension].dim_param
        return name or f"{value.name}:{axis.dimension}"
