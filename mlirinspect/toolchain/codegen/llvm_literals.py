"""Lets an older LLVM read the IR of a newer one.

LLVM 24 prints floats as `f0x3DFCD6EA`, `-inf`, `+qnan`, or decimals that need rounding.
llvmlite's LLVM rejects all of those, and every LLVM reads the old hexadecimal form.
"""

import re
from typing import Any

import numpy as np

from mlirinspect.ir.arrays import dtype_of

_TYPES = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}
_TOKEN = re.compile(
    r"""(?<![\w.%@!$-])(?:
          (?P<type>half|bfloat|float|double)\b
        | (?P<literal>f0x[0-9A-F]+ | [-+](?:inf|qnan|s?nan\(0x[0-9A-Fa-f]+\))
                     | [-+]?\d+\.\d+e[-+]\d+))
      | "[^"\n]*" | ;.*""",
    re.VERBOSE,
)


def with_portable_floats(text: str) -> str:
    latest_type = "double"

    def rewrite(token: re.Match[str]) -> str:
        # A literal has the float type that was named last: `phi float [ 1.0, %a ], [ 2.0, %b ]`.
        nonlocal latest_type
        latest_type = token["type"] or latest_type
        return _hexadecimal(token["literal"], latest_type) if token["literal"] else token[0]

    return _TOKEN.sub(rewrite, text)


def _hexadecimal(literal: str, type_name: str) -> str:
    dtype = dtype_of(_TYPES[type_name])
    assert dtype is not None
    value: Any
    if literal.startswith("f0x"):
        value = np.array(int(literal[3:], 16), f"u{dtype.itemsize}").view(dtype)
    else:
        value = np.array(float(f"{literal[0]}nan" if "nan" in literal else literal)).astype(dtype)
    if dtype.itemsize == 2:
        return f"0x{'H' if type_name == 'half' else 'R'}{int(value.view('u2')):04X}"
    # A float is written as the double of the same value.
    return f"0x{int(value.astype('f8').view('u8')):016X}"
