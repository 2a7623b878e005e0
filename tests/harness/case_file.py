"""Collects a case file: a script whose comments say what must hold. Each such directive is one test."""

import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from .arrays import TOLERANCE, Random, assert_close, shape
from .command import SETUP, Tenon

DIRECTIVE = re.compile(r"^ *# ([a-z-]+): (.*(?:\n *#   +\S.*)*)", re.MULTILINE)
MARKER = re.compile(r"# error(?:\[([\w,-]+)\])?: (.*)")
PART = re.compile(r"(?:class|def) (\w+)")


@dataclass
class Subject:
    """A part of the file with the settings in force at some line. It is built once, by the first call."""

    part: str = "."
    options: tuple[str, ...] = ()
    weights: dict[str, Any] = field(default_factory=dict)
    library: Path | None = field(default=None, init=False)


@dataclass(frozen=True)
class Scope:
    """What the lines above a directive have set."""

    subject: Subject
    names: dict[str, Any]
    tolerance: tuple[float, ...] = TOLERANCE

    def evaluate(self, expression: str) -> Any:
        with np.errstate(all="ignore"):
            return eval(expression, dict(self.names))

    def after(self, kind: str, text: str) -> "Scope":
        """The scope below a directive that sets something."""
        if kind == "let":
            names = dict(self.names)
            with np.errstate(all="ignore"):
                exec(text, names)
            return replace(self, names=names)
        if kind == "tolerance":
            return replace(self, tolerance=tuple(map(float, text.split())))
        if kind == "part":
            return replace(self, subject=replace(self.subject, part=text, weights={}))
        if kind == "options":
            return replace(self, subject=replace(self.subject, options=tuple(shlex.split(text))))
        if kind == "weights":
            return replace(self, subject=replace(self.subject, weights=self.evaluate(text)))
        raise ValueError(f"unknown directive `{kind}`")


class CaseFile(pytest.File):
    @cached_property
    def tenon(self) -> Tenon:
        return Tenon(self.config.stash[SETUP])

    def collect(self) -> Iterator[pytest.Item]:
        text = self.path.read_text(encoding="utf-8")
        checks = [*self.directives(text), *self.markers(text)]
        if not checks:
            raise ValueError(f"{self.path} checks nothing")
        for line, title, check in checks:
            yield Case.from_parent(self, name=f"{line}-{title}", line=line, check=check)

    def directives(self, text: str) -> Iterator[tuple[int, str, Callable[[], None]]]:
        scope = Scope(Subject(), {"np": np, "random": Random(), "shape": shape, "inf": np.inf, "nan": np.nan})
        for match in DIRECTIVE.finditer(text):
            kind, rest = match[1], re.sub(r"\n *# +", " ", match[2]).strip()
            method = getattr(self, "check_" + kind.replace("-", "_"), None)
            if method:
                title = kind + "-" + re.split(r"[( ]", rest)[0]
                yield text.count("\n", 0, match.start()) + 1, title, partial(method, scope, rest)
            elif kind not in ("fmt", "ruff"):
                scope = scope.after(kind, rest)

    def markers(self, text: str) -> Iterator[tuple[int, str, Callable[[], None]]]:
        """An `# error:` at the end of a line concerns the top-level class or function that the line belongs to."""
        lines = text.split("\n")
        for index, line in enumerate(lines):
            if marker := MARKER.search(line):
                nearest = lines[index:] if line.startswith("@") else lines[index::-1]
                part = next((found[1] for found in map(PART.match, nearest) if found), ".")
                yield index + 1, f"error-{part}", partial(self.expect_error, part, index + 1, marker[1], marker[2])

    def source(self, part: str) -> Path:
        return self.path if part == "." else Path(f"{self.path}:{part}")

    def library(self, subject: Subject) -> Path:
        if not subject.library:
            name = f"lib{len(list(self.tenon.folder.glob('*.so')))}case.so"
            options = (*subject.options, "--prefix", "case")
            subject.library = self.tenon.build(self.source(subject.part), *options, name=name, weights=subject.weights)
        return subject.library

    def printed(self, part: str, passes: str) -> str:
        return self.tenon("opt", self.source(part), *([] if passes == "none" else ["--passes", passes])).stdout

    def expect_error(self, part: str, line: int, step: str | None, message: str) -> None:
        words = ["check"] if not step else ["opt", "--passes", step]
        if step == "build":
            words = ["build", *self.tenon.options, "-o", "libfails.so"]
        errors = self.tenon(*words, self.source(part), status=1).stderr
        pattern = rf"{re.escape(self.path.name)}:{line}:\d+: error: .*{re.escape(message.strip())}"
        assert re.search(pattern, errors), f"wanted `{message}` at line {line}, got:\n{errors}"

    # Each method below is a directive.

    def check_run(self, scope: Scope, text: str) -> None:
        entry, arguments, rest = _split_call(scope, text)
        results = self.tenon.run(self.library(scope.subject), *arguments, entry=entry)
        wanted = scope.evaluate(f"[{rest}]")
        assert len(results) == len(wanted), f"{len(results)} results, not {len(wanted)}"
        for index, (got, value) in enumerate(zip(results, wanted, strict=True)):
            try:
                if value is not ...:
                    assert_close(got, value, *scope.tolerance)
            except AssertionError as failure:
                raise AssertionError(f"result {index}: {failure}") from None

    def check_run_fails(self, scope: Scope, text: str) -> None:
        entry, arguments, message = _split_call(scope, text)
        errors = self.tenon.run_fails(self.library(scope.subject), *arguments, entry=entry)
        assert message in errors, f"wanted `{message}`, got:\n{errors}"

    def check_accepts(self, _: Scope, part: str) -> None:
        self.tenon("check", self.source(part))

    def check_same(self, _: Scope, text: str) -> None:
        self.relate(text, same=True)

    def check_differ(self, _: Scope, text: str) -> None:
        self.relate(text, same=False)

    def relate(self, text: str, same: bool) -> None:
        sources = [self.source(part) for part in text.split()]
        self.tenon("diff", *sources, status=0 if same else 1)
        first, second = (sorted(re.findall(r"^\w+", self.tenon("hash", each).stdout, re.MULTILINE)) for each in sources)
        assert (first == second) == same, "the hashes disagree with `diff`"

    def check_after(self, _: Scope, text: str) -> None:
        passes, before, after = text.split()
        self.tenon("diff", self.tenon.write(self.printed(before, passes), "after.py"), self.source(after))

    def check_prints(self, _: Scope, text: str) -> None:
        passes, part, _arrow, wanted = text.split(maxsplit=3)
        printed = self.printed(part, passes)
        assert wanted in printed, f"wanted `{wanted}` in:\n{printed}"

    def check_omits(self, _: Scope, text: str) -> None:
        passes, part, _arrow, unwanted = text.split(maxsplit=3)
        printed = self.printed(part, passes)
        assert unwanted not in printed, f"did not want `{unwanted}` in:\n{printed}"


def _split_call(scope: Scope, text: str) -> tuple[str, list[Any], str]:
    """`entry(arguments) -> rest`"""
    match = re.fullmatch(r"(\w+)\((.*?)\) *-> *(.*)", text)
    if not match:
        raise ValueError(f"`{text}` is not of the form `entry(arguments) -> ...`")
    return match[1], scope.evaluate(f"[{match[2]}]"), match[3]


class Case(pytest.Item):
    def __init__(self, *, line: int, check: Callable[[], None], **node: Any) -> None:
        super().__init__(**node)
        self.line, self.check = line, check

    def runtest(self) -> None:
        self.check()

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> str:
        return f"{self.path}:{self.line}: {excinfo.exconly(tryshort=True)}"

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.line - 1, f"{self.path.name}:{self.name}"
