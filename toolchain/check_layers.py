#!/usr/bin/env python3
"""Checks that each file includes only headers of its own package and of its direct dependencies.

Bazel alone also lets through those of indirect ones. This reads `bazel query --output=xml` from
stdin, in the root of the checkout.
"""

import os
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

CHECKED = ("//backends", "//bench", "//pool", "//src")
PUBLIC_HEADERS = Path("src/include")
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


class Build:
    def __init__(self, query):
        self.rules = {rule.get("name"): rule for rule in query.iter("rule")}

    def labels(self, label, *attributes):
        """What these attributes of a rule name, seen through file groups and aliases."""
        for attribute in self.rules[label]:
            if attribute.get("name") in attributes:
                for named in attribute.iter("label"):
                    yield from self._expand(named.get("value"))

    def files(self, label, *attributes):
        labels = [named for named in self.labels(label, *attributes) if named.startswith("//")]
        return {Path(*named.removeprefix("//").split(":")) for named in labels}

    def _expand(self, label):
        if label in self.rules and self.rules[label].get("class") in ("alias", "filegroup"):
            return self.labels(label, "actual", "srcs")
        return [label]

    def headers(self, label):
        return self.files(label, "hdrs", "textual_hdrs") if label in self.rules else set()


def package_of(file):
    return next(folder for folder in file.parents if (folder / "BUILD").exists())


def find_includes(file):
    """Yields the line's number and the header, for each that is in the checkout."""
    for number, line in enumerate(file.read_text().splitlines(), start=1):
        if match := INCLUDE.match(line):
            places = [folder / match[1] for folder in (file.parent, Path(), PUBLIC_HEADERS)]
            if header := next((place for place in places if place.is_file()), None):
                yield number, Path(os.path.relpath(header))


def find_violations(build, label):
    own = build.files(label, "src", "srcs", "hdrs", "textual_hdrs")
    allowed = own.union(*map(build.headers, build.labels(label, "deps")))
    for file in sorted(own):
        if file.suffix not in (".c", ".cpp", ".cu", ".h", ".hpp") or not file.is_file():
            continue
        for number, header in find_includes(file):
            if header not in allowed and package_of(header) != package_of(file):
                owners = [other for other in build.rules if header in build.headers(other)]
                lack = " or ".join(owners) or "a library that has it in hdrs"
                yield f"{file}:{number}: for {header}, {label} must depend directly on {lack}"


def main():
    build = Build(ElementTree.parse(sys.stdin).getroot())
    checked = [
        label
        for label, rule in build.rules.items()
        if re.match(r"//\w*", label)[0] in CHECKED
        and rule.get("class").startswith(("cc_", "cuda_"))
    ]
    if not checked:
        sys.exit("Bazel listed no C++ rule to check")
    violations = [violation for label in checked for violation in find_violations(build, label)]
    sys.exit("\n".join(violations) or 0)


if __name__ == "__main__":
    main()
