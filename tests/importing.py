"""Makes runs on a warm toolchain, without diagnosis or a report, for tests of sources."""

from mlirinspect.api.lowering import make_run
from mlirinspect.records.options import given
from mlirinspect.sources import resolve


def capture_with(toolchain, source, args=None, **options):
    options = given(options)
    with make_run("lower", resolve(source, args, options), options, toolchain) as store:
        return store.run
