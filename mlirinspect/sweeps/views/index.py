"""The index page of a sweep."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from mlirinspect.run import format
from mlirinspect.sweeps.results import FixResult, Result
from mlirinspect.sweeps.stored import Sweep
from mlirinspect.views.html.environment import environment, write_page


def write_index(sweep: Sweep) -> None:
    by_model: dict[str, list[Result]] = defaultdict(list)
    by_pipeline: dict[str, list[Result]] = defaultdict(list)
    versions: dict[str, dict[str, None]] = defaultdict(dict)
    for result in sweep.results:
        by_model[result.model].append(result)
        by_pipeline[result.pipeline].append(result)
        for tool, version in result.versions.items():
            versions[tool][version] = None
    template = environment().get_template("sweep.html.j2")
    write_page(
        sweep.index,
        template,
        sweep=sweep,
        models=sorted(by_model.values(), key=_all_lowered),
        pipelines=by_pipeline,
        stages=_columns(tuple(each.stages) for each in sweep.results),
        runs={each.key: each for each in sweep.results},
        versions=versions,
        url=_url,
    )


def _all_lowered(results: Sequence[Result]) -> bool:
    return all(each.status == "lowered" for each in results)


def _columns(pipelines: Iterable[tuple[str, ...]]) -> list[str]:
    """List the stages of all pipelines, in an order that suits each."""
    columns: list[str] = []
    for stages in sorted(dict.fromkeys(pipelines), key=len, reverse=True):
        position = len(columns)
        for stage in reversed(stages):
            if stage not in columns:
                columns.insert(position, stage)
            position = columns.index(stage)
    return columns


def _url(result: Result | FixResult, file: str = format.REPORT) -> str:
    return quote(f"{result.folder}/{file}")
