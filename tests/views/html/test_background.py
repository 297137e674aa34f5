"""The second process that packs the steps of a large run."""

import psutil
import pytest

import mlirinspect
from mlirinspect.views.html import BackgroundPacker
from mlirinspect.views.html.page import render_report

pytestmark = pytest.mark.skipif(psutil.cpu_count() < 2, reason="it needs a second core")

TYPE = "!torch.vtensor<[2],f32>"


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    ops = [f"%{at + 1} = torch.aten.tanh %{at} : {TYPE} -> {TYPE}" for at in range(400)]
    body = "\n".join([*ops, f"return %400 : {TYPE}"])
    (folder / "long.mlir").write_text(f"func.func @main(%0: {TYPE}) -> {TYPE} {{\n{body}\n}}")
    return mlirinspect.lower(folder / "long.mlir", to="tosa", output=folder / "run")


def test_following_a_run_as_it_grows_gives_the_same_page(long_run, copy_of):
    run = copy_of(long_run)
    manifest, steps = run.path / "run.json", run.path / "steps.jsonl"
    whole, records = manifest.read_text(), steps.read_text()
    manifest.write_text(whole.replace('"complete": true', '"complete": false'))
    steps.write_text(records[: len(records) // 2])
    with BackgroundPacker() as packer:
        packer.begin(run.path)
        with steps.open("a") as file:
            file.write(records[len(records) // 2 :])
        (run.path / "next").write_text(whole)
        (run.path / "next").replace(manifest)
        assert len(packer.result(run).entries) == len(long_run.steps)
        with_packer = b"".join(render_report(run, packer))
    assert with_packer == b"".join(render_report(run))


def test_the_report_does_the_work_itself_if_the_packer_dies(long_run, copy_of):
    run = copy_of(long_run)
    before = set(psutil.Process().children())
    with BackgroundPacker() as packer:
        packer.begin(run.path)
        started = set(psutil.Process().children()) - before
        (child,) = (each for each in started if "process.serve" in " ".join(each.cmdline()))
        child.kill()
        assert packer.result(run) is None
        assert b"".join(render_report(run, packer)) == long_run.report.read_bytes()
