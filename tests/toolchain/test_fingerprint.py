import os
import shutil

from mlirinspect.toolchain import Bindings, OptWithWheel, bundled_opt, find_opt
from mlirinspect.toolchain.opt.program import native_libraries


def test_the_wheel_is_known_by_the_library_that_holds_its_passes():
    assert any("TorchMLIRAggregateCAPI" in each.name for each in native_libraries())
    assert Bindings().fingerprint() == Bindings().fingerprint()
    assert Bindings().program_name is None


def test_a_fingerprint_follows_rebuilds_and_not_the_path(tmp_path):
    def fingerprint(build):
        return OptWithWheel(find_opt(str(build / "bin/my-opt"))).fingerprint()

    build = tmp_path / "build"
    program, library = build / "bin/my-opt", build / "lib/libTorchMLIRTorchToTosa.so.24"
    for file in (program, library):
        file.parent.mkdir(parents=True)
        file.write_text(f'#!/bin/sh\nexec "{bundled_opt()}" "$@"\n')
        file.chmod(0o755)
    first = fingerprint(build)
    assert fingerprint(shutil.copytree(build, tmp_path / "moved")) == first
    os.utime(program, (1, 1))
    second = fingerprint(build)
    os.utime(library, (1, 1))
    assert len({first, second, fingerprint(build), Bindings().fingerprint()}) == 4
