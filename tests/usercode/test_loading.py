import os
import py_compile
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from random import Random

import pytest

from simstat import usercode
from simstat.core.errors import SimstatError
from simstat.usercode.loading import unload_modules


@pytest.fixture
def file_writer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_files(files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)

    return write_files


def test_edit_with_same_size_and_mtime_is_reloaded(file_writer):
    file_writer({"study.py": "from part import VALUE", "part.py": "VALUE = 1"})
    py_compile.compile("part.py")
    original_stat = Path("part.py").stat()
    assert usercode.load_module("study.py").VALUE == 1
    file_writer({"part.py": "VALUE = 2"})
    os.utime("part.py", ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert usercode.load_module("study.py").VALUE == 2


def test_unchanged_module_is_imported_once(file_writer):
    file_writer({"study.py": "TOKEN = object()"})
    token = usercode.load_module("study.py").TOKEN
    assert usercode.load_module("study.py").TOKEN is token
    unload_modules()
    assert usercode.load_module("study.py").TOKEN is not token


def test_modules_are_isolated_per_project_directory(file_writer):
    source = "def f():\n    import part\n    return part.VALUE"
    file_writer(
        {"a/s.py": source, "a/part.py": "VALUE = 1", "b/s.py": source, "b/part.py": "VALUE = 2"}
    )
    for directory, expected in zip("aba", (1, 2, 1), strict=True):
        with chdir(directory):
            assert usercode.resolve_reference("s.py:f")() == expected


def test_shadowed_sibling_module_is_rejected(file_writer):
    code = "import part\ndef f(): ..."
    file_writer({"a/s.py": code, "a/part.py": "", "b/m.py": code, "b/part.py": ""})
    with pytest.raises(SimstatError, match=r"b/part\.py is hidden by another module, a/part\.py"):
        usercode.attach_user_code(None, {"one": "a/s.py:f", "other": "b/m.py:f"})


def test_draws_on_import_are_reproducible(file_writer):
    generators = "(np.random, random, np.random.default_rng())"
    file_writer(
        {"study.py": "import numpy as np, random\nX = [s.random() for s in " + generators + "]"}
    )
    first = usercode.load_module("study.py").X
    unload_modules()
    assert first == usercode.load_module("study.py").X


def test_library_import_does_not_advance_user_stream(file_writer):
    file_writer({"study.py": "import random, scipy.stats, rich.style\nX = random.random()"})
    script = "from simstat.usercode import load_module; print(load_module('study.py').X)"
    assert float(subprocess.check_output([sys.executable, "-c", script])) == Random(0).random()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"study.py": "x = 1\n1 / 0"}, "study.py, line 2: ZeroDivisionError"),
        ({"study.py": "\n\ndef f(:"}, "study.py, line 3: SyntaxError"),
        (
            {"study.py": "import part", "part.py": "\nimport json\njson.loads('')"},
            "part.py, line 3",
        ),
        ({"study.py": "raise SystemExit(3)"}, "study.py, line 1: SystemExit"),
        ({"studdy.py": ""}, "Did you mean 'studdy.py'"),
        ({"study.py": "def sine(x): ..."}, "no function 'sin'. Did you mean 'sine'"),
    ],
)
def test_load_errors_state_location_or_suggestion(file_writer, files, message):
    file_writer(files)
    with pytest.raises(SimstatError, match=message):
        usercode.resolve_reference("study.py:sin")
