"""Prints one line that sums up JUnit reports."""

import sys
from collections import Counter
from xml.etree import ElementTree

outcomes: Counter[str] = Counter()
for path in sys.argv[1:]:
    for case in ElementTree.parse(path).iter("testcase"):
        marks = {child.tag for child in case}
        outcomes["failed" if marks & {"failure", "error"} else "skipped" if "skipped" in marks else "passed"] += 1
skipped = f", {outcomes['skipped']} skipped" if outcomes["skipped"] else ""
print(f"{outcomes['passed']} passed, {outcomes['failed']} failed{skipped}")
