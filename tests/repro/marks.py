"""Numbers that can be recognised, and a search for them in all that a run offers for sharing."""

import re

import numpy as np
import torch
import zstandard

from tests.views.html.browsing import everything_in

MARKS = {
    torch.float64: (0.7319846, -1.6418273, 2.9173554),
    torch.float32: (0.8125977, -1.3927114, 3.2718341),
    torch.float16: (0.6123046875, -1.7392578125, 2.677734375),
    torch.bfloat16: (10.6875, -21.375, 43.25),
    torch.complex64: (0.5531729 + 0.9182736j, -1.2253417 + 0j, 2.4471903j),
    torch.int64: (555001, -555102, 555203),
    torch.int32: (777001, -777102, 777203),
    torch.int16: (23451, -23562, 23673),
    torch.int8: (107, -93, 115),
    torch.uint8: (231, 197, 243),
}
BITS = (1, 1, 0, 1, 0, 0, 0, 1, 1, 1, 0, 1, 0, 1, 1, 0, 0, 1, 0, 0)
"""Booleans are known by their order."""

_NUMBER = re.compile(r"(?<![\d.])\d+(?:\.\d*)?(?:e[-+]?\d+)?")
_HEX = re.compile(r"0x((?:[0-9A-Fa-f]{2})+)\b")
# Ops, lines and values have small numbers too, so a byte counts only where a constant stands.
_CONSTANT = re.compile(
    r"dense(?:<|&lt;)[^>&]*|constant[.\w]*[ (]+[-\d.e+]+|%(?:c|int|float)-?[\d.e+]+"
    r'|"(?:expected|actual|max_abs_error)": "?-?[\d.]+'
    r"|<code[^>]*>[^<\w]*[\d.]+<|tensor\([^)]*|(?:is|not|by up to) -?[\d.]+|\$-?\d+,"
)


def marked(dtype, shape, *, splat=False):
    count = int(np.prod(shape))
    marks = BITS if dtype is torch.bool else MARKS[dtype][: 1 if splat else None]
    return torch.tensor((marks * count)[:count], dtype=dtype).reshape(shape)


def _secrets():
    """Each mark, and what a pass may make of one that is wide enough to be known after that."""
    sizes = {
        abs(part) for marks in MARKS.values() for m in marks for part in (m.real, m.imag) if part
    }
    bytes_ = {size for size in sizes if size == int(size) and size < 256}
    wide = np.array(sorted(sizes - bytes_))
    exact = wide[(wide % 1 == 0) | (wide * 1024 % 1 != 0)]
    return np.array(sorted(bytes_)), np.r_[wide, exact * 2, exact + 1, exact**2, 1 / exact]


def marks_in(text):
    bytes_, wide = _secrets()
    blobs = [bytes.fromhex(each) for each in set(_HEX.findall(text))]
    anywhere = [float(each) for each in set(_NUMBER.findall(text))]
    for blob in (*blobs, *(each[::-1] for each in blobs if len(each) <= 8)):
        for dtype in (np.float64, np.float32, np.int64, np.int32):
            whole = len(blob) - len(blob) % np.dtype(dtype).itemsize
            anywhere += np.frombuffer(blob[:whole], dtype).tolist()
    anywhere = np.abs(anywhere)
    # Python's hash of a file, a time or a line's number may be any short number.
    anywhere = anywhere[np.isfinite(anywhere)]
    found = {each for each in wide if (np.abs(anywhere - each) <= 3e-7 * each).any()}
    constants = " ".join(_CONSTANT.findall(text))
    found |= set(bytes_) & {float(each) for each in _NUMBER.findall(constants)}
    for dtype, marks in MARKS.items():
        data = marked(dtype, [len(marks)]).view(torch.uint8).numpy().tobytes()
        found |= {abs(marks[0])} if any(data in each for each in blobs) else set()
    flat = re.sub(r"[][,\s]", "", text.lower().replace("true", "1").replace("false", "0"))
    if "".join(map(str, BITS)) in flat or any(bytes(BITS) in each for each in blobs):
        found.add("bits")
    return found


def leaks(run):
    """The marks by file. Only the files that the docs call private are left out."""
    own = {run.source_file, *run.path.glob("*.npz")}
    files = (each for each in run.path.rglob("*") if each.is_file() and each not in own)
    shared = (
        each
        for each in files
        if each.name == "issue.md" or ".private" not in str(each.relative_to(run.path))
    )
    texts = {}
    for file in shared:
        texts.setdefault(file.name if file.parent.name != "snapshots" else "steps", []).append(
            _text_of(file)
        )
    return {name: found for name, each in texts.items() if (found := marks_in("\n".join(each)))}


def _text_of(file):
    if file.suffix == ".npz":
        arrays = np.load(file).values()
        return " ".join(f"tensor({a.tolist()}) 0x{a.tobytes().hex()}" for a in arrays)
    if file.suffix == ".html":
        return everything_in(file)
    data = file.read_bytes()
    return (zstandard.decompress(data) if file.suffix == ".zst" else data).decode()
