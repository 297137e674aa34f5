"""Whether each rewrite for a named op gives PyTorch's values, or declines, on all of `op_db`.

python benchmarks/rewrites.py [NAME...]

`workarounds.py` may meet calls that the search never saw. So each sample of each op runs in eager
PyTorch, and for every aten op that it reaches, all of that op's rewrites run beside it.
"""

import itertools
import sys
import warnings
from collections import Counter

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from mlirinspect.workarounds.rewrites import rewrites_for
from mlirinspect.workarounds.rewrites.common import name_of, tensors_in

DTYPES = (torch.float32, torch.int64, torch.uint8, torch.bool)
MOST_SAMPLES = 150
OPEN_TIES = {"sort", "topk", "kthvalue", "median", "nanmedian", "mode"}


class Beside(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.outcomes, self.seen, self.wrong = Counter(), set(), {}

    def __torch_dispatch__(self, op, _, args=(), kwargs=None):
        kwargs, rewrites = kwargs or {}, [each for each in rewrites_for(str(op)) if each.ops]
        operands = tensors_in((args, kwargs))
        if rewrites and not op._schema.is_mutable and "empty" not in name_of(op):
            call = f"{op}{torch.fx.node.map_aggregate((args, kwargs), described)}"
            if call not in self.seen and all(map(is_plain, operands)):
                self.seen.add(call)
                expected = op(*args, **kwargs)
                for each in rewrites if all(map(is_plain, tensors_in(expected))) else ():
                    outcome = judge(each, op, args, kwargs, expected)
                    self.outcomes[outcome.partition(":")[0]] += 1
                    if outcome.startswith("wrong"):
                        self.wrong.setdefault(each.name, []).append(f"{call}: {outcome}")
        if op.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd):
            with self:
                return op.decompose(*args, **kwargs)
        return op(*args, **kwargs)


def described(value):
    return f"{value.dtype}{list(value.shape)}" if torch.is_tensor(value) else value


def is_plain(tensor):
    """Calls with no elements get no rewrite, and complex ones are taken apart first."""
    return tensor.layout is torch.strided and tensor.numel() and not tensor.is_complex()


def judge(rewrite, op, args, kwargs, expected):
    first = [op] * (rewrite.rule.takes == "op")
    try:
        actual = rewrite.rule.function(*first, *args, **kwargs)
    except Exception:
        return "declined"
    listed = (each if isinstance(each, tuple | list) else [each] for each in (actual, expected))
    pairs = [(got, right) for got, right in zip(*listed, strict=False) if got is not None]
    if name_of(op) in OPEN_TIES and not kwargs.get("stable"):
        pairs = pairs[:1]
    for got, right in pairs:
        # A change of shape or dtype is refused when the rewrite is traced.
        if (got.shape, got.dtype) != (right.shape, right.dtype):
            return "declined"
        size = float(right.float().nan_to_num(0, 0, 0).abs().median())
        limits = {"rtol": 1e-3, "atol": 1e-3 * size + 1e-5} if right.is_floating_point() else {}
        try:
            torch.testing.assert_close(got, right, equal_nan=True, **limits)
        except AssertionError as error:
            return f"wrong: {' '.join(str(error).split())[:170]}"
    return "right"


def main(names):
    warnings.simplefilter("ignore")
    from torch.testing._internal.common_methods_invocations import op_db

    beside = Beside()
    for info in (each for each in op_db if each.name in names or not names):
        for dtype in (each for each in DTYPES if each in info.supported_dtypes("cpu")):
            torch.manual_seed(0)
            for sample in itertools.islice(info.sample_inputs("cpu", dtype), MOST_SAMPLES):
                try:
                    with torch.inference_mode(), beside:
                        info.op(sample.input, *sample.args, **sample.kwargs)
                except Exception:
                    beside.outcomes["not run"] += 1
    for name, calls in beside.wrong.items():
        print(f"{name} is wrong on {len(calls)} calls:", *calls[:3], sep="\n  ")
    print(dict(beside.outcomes))
    return bool(beside.wrong)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
