"""JUnit XML, as CI services read it. Any text is safe in any field."""

import re
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class Result(StrEnum):
    PASSED = "passed"
    FAILED = "failure"
    ERROR = "error"
    SKIPPED = "skipped"


class Test(NamedTuple):
    name: str
    classname: str
    result: Result = Result.PASSED
    message: str = ""
    detail: str = ""
    seconds: float = 0.0


class Suite(NamedTuple):
    name: str
    tests: Sequence[Test]


def _legal(text: str) -> str:
    return _NOT_IN_XML.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def _totals(name: str, tests: Sequence[Test]) -> dict[str, str]:
    results = [each.result for each in tests]
    return {
        "name": _legal(name),
        "tests": str(len(tests)),
        "failures": str(results.count(Result.FAILED)),
        "errors": str(results.count(Result.ERROR)),
        "skipped": str(results.count(Result.SKIPPED)),
        "time": f"{sum(each.seconds for each in tests):.3f}",
    }


def junit_xml(name: str, suites: Sequence[Suite]) -> str:
    root = Element("testsuites", _totals(name, [test for suite in suites for test in suite.tests]))
    del root.attrib["skipped"]  # Jenkins's schema has it only on a suite
    for suite in suites:
        parent = SubElement(root, "testsuite", _totals(*suite))
        for test in suite.tests:
            names = {"name": _legal(test.name), "classname": _legal(test.classname)}
            element = SubElement(parent, "testcase", names, time=f"{test.seconds:.3f}")
            if test.result is not Result.PASSED:
                SubElement(element, test.result.value, message=_legal(test.message)).text = _legal(
                    test.detail
                )
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'
