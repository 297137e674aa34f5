"""`pytest --mlirinspect`. Every pytest session loads this file, so it imports nothing."""

from typing import Any


def pytest_addoption(parser: Any) -> None:
    group = parser.getgroup("mlirinspect")
    group.addoption(
        "--mlirinspect",
        action="store_true",
        help="diagnose the calls of torch-mlir that fail in a failing test",
    )
    group.addoption(
        "--mlirinspect-output",
        metavar="DIR",
        default="reports/pytest",
        help="where their runs go (default: reports/pytest)",
    )


def pytest_configure(config: Any) -> None:
    if config.getoption("mlirinspect"):
        from mlirinspect.integrations.pytest_session import RecordedSession

        config.pluginmanager.register(RecordedSession(config), "mlirinspect-session")
