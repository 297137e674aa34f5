"""A sweep as JUnit XML: a suite for each pipeline, and a test for each model."""

import re
from xml.etree import ElementTree

from mlirinspect.sweeps.results import Result
from mlirinspect.sweeps.stored import Sweep

_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def junit_xml(sweep: Sweep) -> bytes:
    """With a baseline only regressions fail, as in the exit status; other failures are skipped."""
    regressions = {(each.model, each.pipeline): each.summary for each in sweep.regressions}
    root = ElementTree.Element("testsuites", name=sweep.name)
    suites: dict[str, ElementTree.Element] = {}
    for result in sweep.results:
        if result.pipeline not in suites:
            suites[result.pipeline] = ElementTree.SubElement(
                root, "testsuite", name=result.pipeline
            )
        case = ElementTree.SubElement(
            suites[result.pipeline],
            "testcase",
            classname=f"{sweep.name}.{result.pipeline}",
            name=result.model,
            time=f"{result.seconds:.3f}",
        )
        if result.status == "pending":
            ElementTree.SubElement(case, "error", message="the sweep was cut short before it")
        elif result.key in regressions:
            _add_problem(case, result, f"regression: {regressions[result.key]}")
        elif result.status != "lowered" and sweep.record.baseline is None:
            _add_problem(case, result, result.summary)
        elif result.status != "lowered":
            ElementTree.SubElement(case, "skipped", message=f"no regression: {result.summary}")
    for group in (root, *suites.values()):
        cases = group.findall(".//testcase")
        group.set("tests", str(len(cases)))
        group.set("time", f"{sum(float(case.attrib['time']) for case in cases):.3f}")
        for attribute, tag in _COUNTED.items():
            group.set(attribute, str(len(group.findall(f".//{tag}"))))
    # Jenkins's schema allows it on a suite, but not on the root.
    del root.attrib["skipped"]
    ElementTree.indent(root)
    text = _NOT_XML.sub("\N{REPLACEMENT CHARACTER}", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'.encode()


def _add_problem(case: ElementTree.Element, result: Result, message: str) -> None:
    if result.unproved:
        ElementTree.SubElement(case, "failure", message=message, type="unproved")
        return
    if not result.failure:
        ElementTree.SubElement(case, "error", message=message).text = result.error
        return
    lines = [
        ": ".join(
            filter(None, (cause.position, cause.op, cause.message, *map(str, cause.reasons or ())))
        )
        for cause in result.causes
    ]
    element = ElementTree.SubElement(
        case, "failure", message=message, type=result.failure.kind.value
    )
    element.text = "\n".join([*lines, f"report: {result.folder}/report.html"])
