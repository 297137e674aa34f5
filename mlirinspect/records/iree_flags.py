"""The flags of `iree-compile`. Each phase of a plan has them as its options, without the dashes."""

import re
import shlex
from collections.abc import Iterable, Sequence

from mlirinspect.errors import InputError

DEVICE, BACKENDS = "iree-hal-target-device", "iree-hal-target-backends"
LOCAL_BACKENDS, CPU = "iree-hal-local-target-device-backends", "iree-llvmcpu-target-cpu"

_CHOOSE_THE_CPU = (CPU, f"{CPU}-features", "iree-llvmcpu-target-triple")
_ABOUT_OUTPUT = re.compile(
    r"""o | help.* | version | compile-(to|from|mode) | split-input-file
      | (mlir|log|emit)-.* | (.*-)?(dump|print|output|listing)(-.*)? | .*-to
      | .*-(export|splat)-parameters | iree-parameter-(export|splat) | .*-keep-linker-artifacts""",
    re.VERBOSE,
)
_RUNS_A_PROGRAM = re.compile(r"(?!iree-).*|.*(linker-path|executables-with|load-plugin|ptxas).*")


def read_flags(text: str) -> tuple[str, ...]:
    """Read flags as a shell would. `--flag value` becomes `flag=value`."""
    try:
        return options_in(shlex.split(text))
    except ValueError as error:
        hint = "Write them as on the command line of iree-compile, all in one pair of quotes."
        raise InputError(f"cannot read --iree-flags: {str(error).lower()}", hint) from None


def options_in(words: Iterable[str]) -> tuple[str, ...]:
    options: list[str] = []
    for word in words:
        if re.match(r"--?[A-Za-z]", word):
            options.append(word.lstrip("-"))
        elif options and "=" not in options[-1]:
            options[-1] += f"={word}"
        else:
            raise ValueError(f"'{word}' is no flag")
    return tuple(options)


def as_flags(options: Iterable[str]) -> list[str]:
    return [f"--{each}" for each in options]


def flags_text(options: Iterable[str]) -> str:
    """Write the options as `--iree-flags` takes them."""
    return shlex.join(as_flags(options))


def name_of(option: str) -> str:
    return option.partition("=")[0]


def value_of(name: str, options: Sequence[str]) -> str | None:
    """Return the last value that a flag is given. A bare flag has the value `true`."""
    given = (each for each in reversed(options) if name_of(each) == name)
    return next((each.partition("=")[2] or "true" for each in given), None)


def with_target(options: Sequence[str]) -> tuple[str, ...]:
    """Complete the flags so that they name a target. What they leave open is this machine's CPU."""
    names, added = set(map(name_of, options)), []
    if BACKENDS not in names:
        added += [f"{DEVICE}=local"] * (DEVICE not in names)
        if value_of(DEVICE, options) in (None, "local") and LOCAL_BACKENDS not in names:
            added.append(f"{LOCAL_BACKENDS}=llvm-cpu")
            added += [f"{CPU}=host"] * names.isdisjoint(_CHOOSE_THE_CPU)
    return (*added, *options)


def names_a_target(options: Sequence[str]) -> bool:
    """Tell whether the code may be for anything but this machine's CPU."""
    return any("target" in name_of(each) for each in without_default_target(options))


def is_about_output(option: str) -> bool:
    """Tell whether a flag decides what is printed or written, and not what is compiled."""
    return bool(_ABOUT_OUTPUT.fullmatch(name_of(option)))


def may_run_a_program(option: str) -> bool:
    """LLVM's own flags count too, since there are too many to know."""
    return bool(_RUNS_A_PROGRAM.fullmatch(name_of(option)))


def without_default_target(options: Sequence[str]) -> tuple[str, ...]:
    """Drop the leading flags that `with_target` would add again by default."""
    rests = (tuple(options[start:]) for start in range(len(options), -1, -1))
    return next((rest for rest in rests if with_target(rest) == tuple(options)), tuple(options))
