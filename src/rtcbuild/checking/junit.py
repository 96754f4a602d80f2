"""Writes test reports as JUnit XML: a suite for each group of variants, and a case for each image."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rtcbuild.checking.suite import Failure, GroupResult
from rtcbuild.report.tables import printable

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit_xml(name: str, reports: Sequence[GroupResult], left_out: Mapping[str, str]) -> bytes:
    root = Element("testsuites", name=printable(name))
    for report in reports:
        suite = SubElement(root, "testsuite", name=printable(report.built.group.name))
        for record in report.records:
            _add_case(suite, record.image.name, record.failures, record.skipped, record.seconds)
        for failure in report.refused:
            _add_case(suite, failure.case, [failure])
    for group, reason in left_out.items():
        _add_case(SubElement(root, "testsuite", name=printable(group)), group, skipped=reason)
    for element in (*root, root):
        element.set("time", f"{sum(float(case.attrib['time']) for case in element.iter('testcase')):.3f}")
        for attribute, tag in _COUNTED.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _add_case(
    suite: Element, name: str, failures: Sequence[Failure] = (), skipped: str | None = None, seconds: float = 0.0
) -> None:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=printable(name), time=f"{seconds:.3f}")
    if failures:
        lines = [printable(str(failure)) for failure in failures]
        SubElement(case, "failure", type=failures[0].kind, message=lines[0]).text = "\n".join(lines)
    elif skipped:
        SubElement(case, "skipped", message=printable(skipped))
