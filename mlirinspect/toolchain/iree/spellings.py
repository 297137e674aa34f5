"""Hands a source to `iree-compile` in a form that it takes."""

import re
from collections.abc import Iterator
from pathlib import Path

from mlirinspect.ir.bytecode import lacks_data
from mlirinspect.ir.text import resources_without_data
from mlirinspect.process import Limits
from mlirinspect.run.files import is_bytecode
from mlirinspect.toolchain.base import Form, Toolchain
from mlirinspect.toolchain.bindings.toolchain import Bindings

_RESOURCE = re.compile(r'(?<=dense_resource<)"?([^\s">]+)"?(?=>)')
_ZEROS_FOR_ELIDED = "--iree-util-zero-fill-elided-attrs"


def spellings(
    source: Path | str, wheel: Bindings, reader: Toolchain, limits: Limits, folder: Path
) -> Iterator[tuple[Path, list[str]]]:
    """Yield a file and the flags that it needs, and then others for as long as IREE reads none.

    Releases differ in their bytecode and their syntax. If the wheel refuses the source too, this
    raises InvalidIR. Any other source that IREE cannot read is a model that IREE fails on.
    """
    text, flags = _text_unless_whole(source, reader, limits), []
    file = Path(source).absolute() if text is None else folder / "input"
    # IREE must have the data of every constant, which experiments and twins go without.
    missing = resources_without_data(text or "")
    if text is not None and not (missing and wheel.save_with_data(text, missing, file, limits)):
        # Under this name, all constants of one type become the same zeros.
        text = _RESOURCE.sub(lambda name: "__elided__" if name[1] in missing else name[0], text)
        flags += [_ZEROS_FOR_ELIDED] * bool(missing)
        file.write_text(text, "utf-8")
    yield file, flags
    for form in (Form.GENERIC_WITH_WEIGHTS, Form.CUSTOM_WITH_WEIGHTS):
        (other := folder / form.name).write_text(
            wheel.run(file, (), limits, form=form, fresh=True).ir or "", "utf-8"
        )
        yield other, flags


def _text_unless_whole(source: Path | str, reader: Toolchain, limits: Limits) -> str | None:
    """Bytecode that has all its data is used as it is."""
    if isinstance(source, str):
        return source
    if not is_bytecode(source):
        return source.read_text("utf-8")
    if not lacks_data(source):
        return None
    return reader.run(source, (), limits, form=Form.GENERIC_WITH_WEIGHTS).ir
