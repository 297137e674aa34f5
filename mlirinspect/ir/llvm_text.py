"""What can be told from LLVM IR and assembly line by line."""

import re
from collections import Counter

_INSTRUCTION = {
    ".ll": re.compile(r'^  (?:%(?:"[^"]*"|\S+) = )?(?:(?:must|no)?tail )?([a-z]\w*)', re.MULTILINE),
    ".s": re.compile(r"^\t([a-zA-Z][\w.]*)", re.MULTILINE),
}


def count_instructions(text: str, suffix: str) -> dict[str, int]:
    """Count the instructions of a `.ll` or `.s` file by opcode or mnemonic."""
    return dict(sorted(Counter(_INSTRUCTION[suffix].findall(text)).items()))
