"""The rows of `opscope check` as JUnit XML."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..errors import printable
from ..files import begins
from ..runner.batch import Row

_TAGS = {"fail": "failure", "error": "error", "gap": "skipped", "unsupported": "skipped"}
IS_JUNIT = begins(r'<\?xml[^>]*>\s*<testsuites [^>]*name="opscope check"')


def junit_xml(rows: list[Row]) -> bytes:
    """A suite for each file, and a test for each row."""
    by_file: dict[str, list[Row]] = {}
    for row in rows:
        by_file.setdefault(row["file"] or "calls", []).append(row)
    root = Element("testsuites", _totals(rows), name="opscope check")
    for file, own in by_file.items():
        suite = SubElement(root, "testsuite", _totals(own), name=printable(file))
        if kernels := ", ".join(dict.fromkeys(filter(None, (row["kernel"] for row in own)))):
            SubElement(SubElement(suite, "properties"), "property", name="kernel", value=printable(kernels))
        seen = Counter[str]()
        for row in own:
            name = _name(row)
            seen[name] += 1  # CI services merge tests of one name, and a pass could then hide a failure.
            suite.append(_test(row, file, name if seen[name] == 1 else f"{name} #{seen[name]}"))
    indent(root)
    return tostring(root, encoding="utf-8", xml_declaration=True) + b"\n"


def _totals(rows: list[Row]) -> dict[str, str]:
    tags = Counter(_TAGS.get(row["status"]) for row in rows)
    totals = {"tests": len(rows), "failures": tags["failure"], "errors": tags["error"], "skipped": tags["skipped"]}
    return {key: str(count) for key, count in totals.items()}


def _name(row: Row) -> str:
    where = ", ".join(filter(None, (row["device"], row["route"])))
    return printable(f"{row['case'] or row['op'] or row['file']}{f' [{where}]' if where else ''}")


def _test(row: Row, file: str, name: str) -> Element:
    test = Element("testcase", classname=printable(file), name=name)
    if tag := _TAGS.get(row["status"]):
        lines = [printable(line) for line in f"{row['cause'] or row['status']}: {row['reason']}".split("\n")]
        facts = [f"{key}: {row[key]}" for key in ("op", "dtype", "status", "verdict", "max_ulp") if row[key]]
        SubElement(test, tag, message=lines[0]).text = "\n".join([*lines, *map(printable, facts)])
    return test
