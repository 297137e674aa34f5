"""Makes runs on a warm toolchain, without diagnosis or a report, for tests of sources."""

from mlirinspect.api.lowering import make_run
from mlirinspect.api.planning.plan import Plan


def capture_with(toolchain, source, args=None, **options):
    with make_run("lower", Plan.of(source, args, options), toolchain) as store:
        return store.run
