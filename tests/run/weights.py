"""A program with weights that can be recognised, and a search for them in a run's files."""

import base64
import gzip
import re
import struct

import zstandard

MARK = 0.8125977  # Exact enough in f32 to print as 0.8125977 or 8.125977e-01.
_SPELLINGS = (
    b"812597",
    b"8.12597",
    struct.pack("<f", MARK),
    struct.pack("<f", MARK).hex().upper().encode(),
)


def literal(name, count):
    values = ", ".join(
        str(MARK if index % 2 else index) + ".0" * (not index % 2) for index in range(count)
    )
    return (
        f"%{name} = torch.vtensor.literal(dense<[{values}]> : tensor<{count}xf32>)"
        f" : !torch.vtensor<[{count}],f32>"
    )


def marked_program(count=6):
    """Two blockers, each fed by a weight."""
    kind = f"!torch.vtensor<[{count}],f32>"
    return f"""func.func @main(%x: {kind}) -> {kind} {{
      {literal("w", count)}
      %0 = torch.aten.tanh %x : {kind} -> {kind}
      %1 = torch.operator "torch.aten.nextafter"(%0, %w) : ({kind}, {kind}) -> {kind}
      %2 = torch.aten.atan2 %1, %w : {kind}, {kind} -> {kind}
      return %2 : {kind}
    }}"""


def leaks(folder):
    """The files that hold the mark, but for the source and what is marked private."""
    files = (each for each in folder.rglob("*") if each.is_file() and each.name != "source.mlirbc")
    shared = (each for each in files if not each.parent.name.endswith(".private"))
    return sorted(each.name for each in shared if any(s in _unpacked(each) for s in _SPELLINGS))


def _unpacked(file):
    data = file.read_bytes()
    if file.suffix == ".zst":
        return zstandard.decompress(data)
    if file.suffix == ".html":
        blobs = [base64.b64decode(each) for each in re.findall(rb"H4sI[A-Za-z0-9+/=]+", data)]
        return b"".join([re.sub(rb"[A-Za-z0-9+/=]{200,}", b"", data), *map(gzip.decompress, blobs)])
    return data
