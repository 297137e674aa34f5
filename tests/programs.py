"""Small programs in the torch dialect, written op by op."""

from pathlib import Path

F32 = "!torch.vtensor<[4,6],f32>"
I64 = "!torch.vtensor<[4,6],si64>"


def unary(result, op, operand, type_=F32):
    return f"%{result} = torch.aten.{op} %{operand} : {type_} -> {type_}"


def binary(result, op, left, right):
    return f"%{result} = torch.aten.{op} %{left}, %{right} : {F32}, {F32} -> {F32}"


def fmod(result, operand):
    """Lowers nowhere, and through linalg the compiler blames its constant."""
    return (
        f"%by_{result} = torch.constant.float 1.5\n"
        f"%{result} = torch.aten.fmod.Scalar %{operand}, %by_{result}"
        f" : {F32}, !torch.float -> {F32}"
    )


def function(lines, results, arguments=f"%x: {F32}", header="func.func @main"):
    """`results` maps the names of the values returned to their types."""
    types = ", ".join(results.values())
    returned = f"return {', '.join(f'%{name}' for name in results)} : {types}"
    return "\n".join([f"{header}({arguments}) -> ({types}) {{", *lines, returned, "}", ""])


def saved(text, name="program.mlir"):
    Path(name).write_text(text)
    return Path(name)


def line_of(file, fragment):
    lines = Path(file).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if fragment in line)


def repro_ir(run, number=0, role="repro"):
    """A repro's IR, without its header and its pipeline."""
    path = next(file.path for file in run.blockers[number].files if file.role == role)
    text = (run.path / path).read_text().partition("{-#")[0]
    return "\n".join(line for line in text.strip().splitlines() if not line.startswith("//"))
