"""Which edits change a fingerprint, for functions with and without their source."""

from pathlib import Path

import pytest

from simstat import usercode
from simstat.usercode.fingerprint.syntax import dump_bytecode

PYTHON_CODE = """
import numpy as np
from functools import partial
GRID = np.linspace(0, 1, 3)
def _fit(a, b): return max(a, b)
def m(data): return _fit(data, 1) + (lambda u, v: min(u, v))(1, 2)
def other(data): return GRID
print("loaded")
"""
R_CODE = """
GRID <- seq(0, 1, 3)
fit <- function(x) max(x, 1)
m <- function(data) do.call(sum, lapply(data, fit))[[1]] + sapply(data, function(x) x[, 1])
other <- function(data) GRID
"""


@pytest.mark.parametrize(
    ("file", "code", "neutral_edits", "relevant_edits"),
    [
        (
            "study.py",
            PYTHON_CODE,
            {"(a, b)\n": "(\n a,\n b)\n", "(u, v)": "(u,\n v)", "1, 3": "1, 4", "loaded": "ready",
             "print": "third = partial(_fit, b=2)\nprint"},
            [("max", "min"), ("min(u, v)", "min(v, u)"), ("print", "for k in 'a': pass\nprint")],
        ),
        (
            "fit.R",
            R_CODE,
            {"x, 1)": "x,\n 1) # x", "1, 3": "1, 4", "other <-": "third <- function() 1\nother <-"},
            [("max", "min"), ("GRID <-", "old <- options(digits = 3)\nGRID <-")],
        ),
    ],
    ids=["Python", "R"],
)  # fmt: skip
def test_only_relevant_edits_change_fingerprint(
    tmp_path, monkeypatch, rscript, file, code, neutral_edits, relevant_edits
):
    def compute_fingerprint(*edits):
        edited = code
        for old, new in edits:
            assert old in edited
            edited = edited.replace(old, new)
        Path(file).write_text(edited)
        return usercode.attach_user_code(None, {"m": f"{file}:m"}).methods["m"].fingerprint

    monkeypatch.chdir(tmp_path)
    original = compute_fingerprint()
    assert compute_fingerprint(*neutral_edits.items()) == original
    assert original not in map(compute_fingerprint, relevant_edits)


def test_bytecode_dump_ignores_layout_but_not_control_flow():
    def dump_function(body):
        namespace = {}
        exec(f"def f(a, b):\n {body}", namespace)
        return dump_bytecode(namespace["f"].__code__)

    assert dump_function("c = max(a, b); return c") == dump_function(
        "'Text.'\n c = max(\n a,\n b)\n return c"
    )
    assert dump_function("if a:\n  a()\n  b()\n a()") != dump_function("if a:\n  a()\n b()\n a()")
    assert dump_function("a()\n try: b()\n except: pass") != dump_function(
        "try: a(); b()\n except: pass"
    )
