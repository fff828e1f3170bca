"""An edit invalidates exactly the cached results that it can change."""

import os
import random
import shutil
import subprocess
import sys

import pytest

from simstat.cache import source_hash, store
from simstat.commands.check import check_config
from simstat.commands.clean import clean_cache
from simstat.config.loader import read_config
from simstat.core.errors import SimstatError
from simstat.planning.plan import build_plan

TWO_METHODS_CODE = '''
import helpers
K, TABLE = 2, {"x": [1, 2]}
def _scale(x, by=1):
    return x * K * by
class Fit:
    offset = 0
    def value(self): return self.offset + helpers.first()
def a(data):
    """Doubles."""
    return note("a") or _scale(3)
def b(data): return note("b") or Fit().value() + TABLE["x"][0]
'''
HELPERS_CODE = "def first(): return 10\ndef second(): return 20\n"


@pytest.fixture
def cached_study(traced_study, file_writer):
    """The study of `TWO_METHODS_CODE`, run once so that its calls are cached."""
    file_writer("helpers.py", HELPERS_CODE)
    assert traced_study(TWO_METHODS_CODE) == ({"a", "b"}, {"a": 6, "b": 11})


def test_edit_reruns_only_dependent_methods(cached_study, traced_study, file_writer):
    code = TWO_METHODS_CODE
    for old, new, expected_calls, expected_means in [
        ("K, TABLE = 2", "K, TABLE = 3", {"a"}, (9, 11)),
        ("by=1", "by=2", {"a"}, (18, 11)),
        ("[1, 2]", "[5, 2]", {"b"}, (18, 15)),
        ("offset = 0", "offset = 1", {"b"}, (18, 16)),
        ("import helpers", "import helpers\nnp.seterr(all='raise')", {"a", "b"}, (18, 16)),
        ("import helpers", "import helpers\ndef generate(): return 0", {"a", "b"}, (18, 16)),
    ]:
        code = code.replace(old, new)
        assert traced_study(code) == (expected_calls, dict(zip("ab", expected_means, strict=True)))
    file_writer("helpers.py", HELPERS_CODE.replace("20", "21"))
    assert traced_study(code)[0] == set()
    file_writer("helpers.py", HELPERS_CODE.replace("10", "11"))
    assert traced_study(code) == ({"b"}, {"a": 18, "b": 17})


def test_irrelevant_edit_reruns_nothing(cached_study, traced_study, tmp_path):
    edited = "# A comment.\n\n" + TWO_METHODS_CODE.replace("Doubles.", "Twice.").replace(
        "class Fit:", 'class Fit:\n    """A fit."""'
    ).replace("    return x *", '    """Scales."""\n    return x *')
    edited += "def theory(measure): return None\ndef truth(): return 0\nUNUSED = 1\n"
    edited += "import json\nif __name__ == '__main__':\n    a(1)\n"
    assert traced_study(edited, level=0.9, null_value=3, timeout=60)[0] == set()
    assert traced_study(edited + "def c(data): return note('c') or 1")[0] == {"c"}
    shutil.copy(tmp_path / "study.py", tmp_path / "renamed.py")
    renamed = {"First fit": {"code": "renamed.py:a"}, "b": {"code": "renamed.py"}}
    assert traced_study(TWO_METHODS_CODE, methods=renamed) == (set(), {"First fit": 6, "b": 11})


def test_method_alias_and_default_factor_preserve_streams(custom_study, result_row, tmp_path):
    code = "def noisy(data, rng, shift=0.0): return data.mean() + rng.normal(shift)"
    before = result_row(custom_study(code, replications=20), "bias")["estimate"]
    shutil.rmtree(tmp_path / "results")
    factors, methods = {"n": [10, 20], "shift": [0, 1]}, {"Noisy mean": {"code": ":noisy"}}
    after = custom_study(code, replications=20, factors=factors, methods=methods)
    assert result_row(after, "bias", n=10, shift=0)["estimate"] == before
    assert after.select_rows("bias")["estimate"].nunique() == 4


FILE_READERS = {
    "open": ("k.txt", "{}", "float(open('k.txt').read())"),
    "loadtxt": ("k.txt", "{}", "float(np.loadtxt('k.txt'))"),
    "thread": ("k.txt", "{}", "float(Threads().submit(np.loadtxt, 'k.txt').result())"),
    "glob": ("parts/k.txt", "{}", "float(open(sorted(glob.glob('parts/*.txt'))[0]).read())"),
    "import_module": ("models/a.py", "K = {}", "importlib.import_module('models.' + 'a').K"),
    "import": ("models/a.py", "K = {}", "__import__('models.a').a.K"),
    "run_path": ("k.py", "K = {}", "runpy.run_path('k.py')['K']"),
    "script": ("fit.sh", "echo {}", "float(subprocess.check_output(['sh', 'fit.sh']))"),
    "shell": ("k.txt", "{}", "float(subprocess.check_output('cat k.txt', shell=True))"),
    "pool": ("k.txt", "{}", "float(multiprocessing.get_context('fork').Pool(1).apply(_k))"),
    "Rscript": ("fit.R", "cat({})", "float(subprocess.check_output(['Rscript', 'fit.R']))"),
}  # fmt: skip


@pytest.mark.parametrize("reader", FILE_READERS)
def test_runtime_file_dependency_is_tracked_even_if_missing(
    traced_study, tmp_path, reader, request
):
    if reader == "Rscript":
        request.getfixturevalue("rscript")
    name, template, read_expression = FILE_READERS[reader]
    code = (
        "import glob, importlib, multiprocessing, runpy, subprocess\n"
        "from concurrent.futures import ThreadPoolExecutor as Threads\n"
        "def _k(): return open('k.txt').read()\n"
        f"def reader(data): return note('reader') or {read_expression}\n"
        "def other(data): return note('other') or 0\n"
    )
    assert traced_study(code, replications=1) == ({"reader", "other"}, {"other": 0})
    (tmp_path / name).parent.mkdir(exist_ok=True)
    for value, replications in ((1, 1), (2, 2)):
        (tmp_path / name).write_text(template.format(value))
        # The arguments of a command are dependencies only once they name files.
        traced_study.is_verifying = "subprocess" in read_expression and value == 1
        called_names, means = traced_study(code, replications=replications)
        assert means["reader"] == value and ("other" in called_names) == (replications == 2)
    assert traced_study(code + "# Done.", replications=2)[0] == set()


def test_files_read_by_scripts_and_native_code_are_tracked(traced_study, file_writer, tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    file_writer("fit.sh", '. "./$2"\necho $K > $1')
    code = """
        import subprocess, pyarrow.parquet as pq
        def script(data):
            subprocess.run(["sh", "fit.sh", "out.txt", "k.sh"], check=True)
            return note("script") or float(open("out.txt").read())
        def table(data): return note("table") or pq.ParquetFile("k.parquet").metadata.num_rows
        """
    for value in (1, 2):
        file_writer("k.sh", f"K={value}")
        pq.write_table(pa.table({"x": range(value)}), tmp_path / "k.parquet")
        assert traced_study(code) == ({"script", "table"}, {"script": value, "table": value})
    (tmp_path / "out.txt").unlink()
    assert traced_study(code + "\n")[0] == set()


def test_memoised_file_read_invalidates_all_callers(traced_study, file_writer):
    code = """
        from functools import cache
        KEPT = {}
        @cache
        def _cached(): return float(open("k.txt").read())
        def _kept():
            if not KEPT: KEPT["j"] = float(open("j.txt").read())
            return KEPT["j"]
        def a(data): return _cached() + _kept()
        def b(data): return _cached()
        def c(data): return _kept()
        """
    for k, j in ((1, 10), (2, 10), (2, 20)):
        file_writer("k.txt", str(k))
        file_writer("j.txt", str(j))
        assert traced_study(code)[1] == {"a": k + j, "b": k, "c": j}


def test_import_time_inputs_are_tracked_by_value(traced_study, file_writer, monkeypatch):
    code = """
        import os
        K, J = float(np.loadtxt("k.txt")), float(os.environ["STUDY_J"])
        def a(data): return note("a") or K
        def b(data): return note("b") or J
        def c(data): return note("c") or float(os.getenv("STUDY_J"))
        """
    for k, j, expected_calls in ((1, 1, "abc"), (2, 1, "a"), (2, 3, "bc")):
        file_writer("k.txt", str(k))
        monkeypatch.setenv("STUDY_J", str(j))
        assert traced_study(code) == (set(expected_calls), {"a": k, "b": j, "c": j})


def test_written_files_are_not_dependencies(traced_study, tmp_path):
    code = """
        import tempfile
        from pathlib import Path
        def counting(data):
            count = Path("count")
            count.write_text(str(int(count.read_text()) + 1 if count.exists() else 1))
            with tempfile.TemporaryDirectory() as directory:
                np.save(f"{directory}/x.npy", data)
                return note("counting") or float(np.load(f"{directory}/x.npy"))
        """
    assert traced_study(code)[0] == {"counting"}
    (tmp_path / "count").write_text("0")
    assert traced_study(code + "\n")[0] == set()


@pytest.mark.parametrize(
    "expression",
    ["globals()['_he' + 'lper']()", "HIDDEN.send(None)", "_evaluate('y ~ _helper()')"],
    ids=["by name", "opaque", "formula"],
)
def test_dynamically_referenced_code_triggers_rerun(traced_study, expression):
    code = f"""
        import inspect
        def _helper(): return 1
        HIDDEN = (_helper() for _ in range(99))
        _evaluate = eval("lambda text: eval(text[4:], inspect.stack()[1][0].f_globals)")
        def a(data): return {expression}
        """
    assert [traced_study(code.replace("return 1", f"return {k}"))[1]["a"] for k in (1, 2)] == [1, 2]


def test_file_change_during_run_raises_error(traced_study, file_writer):
    file_writer("k.txt", "1")
    code = """
        import os
        def a(data):
            k = float(open("k.txt").read())
            if k == 1:  # an edit from outside, which Python's hooks do not see
                os.waitpid(os.posix_spawnp("sh", ["sh", "-c", "echo 22 > k.txt"], {}), 0)
            return k
        """
    with pytest.raises(SimstatError, match=r"k\.txt changed during the run"):
        traced_study(code)
    assert traced_study(code)[1] == {"a": 22}


def test_vector_result_follows_edited_estimand_order(custom_study):
    code = "def truth(): return {'a': 1, 'b': 2}\ndef pair(data): return np.array([1, 2])"
    assert set(custom_study(code, replications=2).select_rows("bias")["estimate"]) == {0}
    swapped = custom_study(
        code.replace("'a': 1, 'b': 2", "'b': 2, 'a': 1"), replications=2
    ).select_rows("bias")
    assert dict(zip(swapped["estimand"], swapped["estimate"], strict=True)) == {"b": -1, "a": 1}


@pytest.fixture
def library_installer(tmp_path_factory, monkeypatch):
    """A function that adds a library to `sys.path`, like `module load` on a cluster."""

    def install_library(name, version, code="", requires=""):
        directory = tmp_path_factory.mktemp("modules")
        (directory / name).mkdir()
        (directory / name / "__init__.py").write_text(code)
        (dist_info := directory / f"{name}_dist-{version}.dist-info").mkdir()
        (dist_info / "METADATA").write_text(f"Name: {name}-dist\nVersion: {version}\n{requires}")
        (dist_info / "RECORD").write_text(f"{name}/__init__.py,,\n")
        monkeypatch.syspath_prepend(directory)
        sys.modules.pop(name, None)

    yield install_library
    for name in ("fitter", "inner", "painter", "later"):
        sys.modules.pop(name, None)


def test_library_version_invalidates_only_dependent_methods(
    traced_study, library_installer, tmp_path
):
    code = """
        import fitter, painter
        def a(data): return note("a") or fitter.fit()
        def b(data):
            note("b")
            try: import later
            except ImportError: return 0
            return 1
        """
    for name in ("inner", "painter"):
        library_installer(name, "1")
    library_installer("fitter", "1", "def fit(): return 1", "Requires-Dist: inner-dist>=1")
    assert traced_study(code) == ({"a", "b"}, {"a": 1, "b": 0})
    for name, expected_calls in (("painter", ""), ("inner", "a"), ("later", "b")):
        library_installer(name, "2")
        assert traced_study(code)[0] == set(expected_calls)
    library_installer("later", "3")
    library_installer("fitter", "2", "def fit(): return 2")
    assert traced_study(code) == ({"a", "b"}, {"a": 2, "b": 1})
    plan = build_plan(read_config(tmp_path / "config.yaml"), tmp_path, isolate=False)
    files = plan.studies["study"].inputs.source.files
    assert set(files) == {
        "study.py", "log.py"
    }  # fmt: skip


def test_cached_calls_survive_simstat_upgrade(cached_study, traced_study, monkeypatch):
    monkeypatch.setattr(store, "hash_package", lambda: store.PackageHashes("other", "release"))
    monkeypatch.setattr(source_hash, "hash_file", lambda file: "edited")
    assert traced_study(TWO_METHODS_CODE) == (set(), {"a": 6, "b": 11})


def test_check_lists_rerun_reasons_and_clean_keeps_valid_calls(
    cached_study, traced_study, file_writer, tmp_path
):
    config, study_file = tmp_path / "config.yaml", tmp_path / "study.py"
    study_file.write_text(study_file.read_text().replace("Doubles.", "Twice."))
    assert "all cached" in check_config(config, 1)
    edited = TWO_METHODS_CODE.replace("K * by", "K + by") + "def c(data): return note('c') or 1"
    study_file.write_text(
        study_file.read_text().replace("K * by", "K + by") + "def c(data): return 1"
    )
    lines = [line.strip() for line in check_config(config, 1).splitlines() if "will run" in line]
    assert lines == [
        "will run a: 3 replications, since _scale() changed",
        "will run c: 3 replications, since it is new",
    ]
    clean_cache(config)
    assert traced_study(edited)[0] == {"a", "c"}
    assert traced_study(TWO_METHODS_CODE)[0] == {"a"}


def test_cached_run_equals_fresh_run_after_random_edits(custom_study, file_writer, tmp_path):
    """Parameterise each component of the study by a number, and change three at a time."""
    code = """
        import importlib, helpers
        from functools import partial
        SCALE, SHIFTS = {scale}, np.array([{shift}, 1.0])
        def generate(rng, n, sd={sd}): return rng.normal(1, sd, n)
        def truth(): return {truth}
        def _power(x, power): return np.sign(x) * abs(x) ** power
        _root = partial(_power, power=1 / {power})
        def scaled(data, rng): return SCALE * _root(data.mean()) + rng.normal()
        def shifted(data, k): return {{"estimate": helpers.centre(data) + SHIFTS[0] + k, "se": 1}}
        def read(data):
            if data[0] > {limit}: raise ValueError("high")
            return data[0] + float(open("k.txt").read()) + importlib.import_module("late").K
        """
    names = ["scale", "shift", "sd", "truth", "power", "limit", "helper", "file", "late"]
    names += ["n", "k", "count", "level"]
    rng, state = random.Random(5), dict.fromkeys(names, 1)

    def compute_csv_tables():
        file_writer("helpers.py", f"def centre(x): return x[:{state['helper']}].mean()")
        file_writer("k.txt", str(state["file"]))
        file_writer("late.py", f"K = {state['late']}")
        results = custom_study(
            code.format(**state),
            "import numpy as np",
            factors={"n": [3, 3 + state["n"]]},
            methods={"scaled": {}, "shifted": {"k": [0, state["k"]]}, "read": {}},
            reference="scaled",
            replications=7 * state["count"],
            level=1 - state["level"] / 20,
        )
        return results.table.to_csv(), results.differences.to_csv()

    compute_csv_tables()
    for _ in range(5):
        state |= {name: rng.choice([1, 2, 3]) for name in rng.sample(names, 3)}
        cached = compute_csv_tables()
        (tmp_path / "results").rename(tmp_path / "aside")
        assert compute_csv_tables() == cached
        shutil.rmtree(tmp_path / "results")
        (tmp_path / "aside").rename(tmp_path / "results")


def test_fingerprint_is_independent_of_hash_seed(file_writer, tmp_path):
    file_writer(
        "study.py",
        """
        import dataclasses, enum, re, scipy.stats, pandas as pd
        from collections import namedtuple
        NAMES, LAW, PATTERN = {"a", "b", "c", "d"}, scipy.stats.t(3), re.compile("x")
        FRAME, Pair = pd.DataFrame({"x": ["p", "q"]}), namedtuple("Pair", "x y")
        Side = enum.Enum("Side", "left right")
        @dataclasses.dataclass
        class Box:
            x: list = dataclasses.field(default_factory=list)
        def a(data): return NAMES, LAW, PATTERN, FRAME, Pair, Side, Box, data in {"e", "f", "g"}
        """,
    )
    script = (
        "from simstat.usercode.fingerprint.components import hash_references;"
        "hasher = hash_references(['study.py:a']); print(hasher.is_opaque, hasher.components)"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second and first.startswith(b"False")
