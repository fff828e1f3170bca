"""A value reaches each method by a random channel. A cached run must equal a fresh one."""

import random
import sqlite3
from contextlib import closing

import pytest

CHANNELS = {
    "C library": "read_hidden('{name}')",
    "subprocess": "float(subprocess.check_output(['sh', '-c', 'cat {name}.hid*']))",
    "environment": "float(subprocess.check_output(['printenv', 'VALUE_{name}']))",
    "database": "sqlite3.connect('').execute(\"attach '{name}' || '.db' as d\")"
    ".execute('select k from d.t').fetchone()[0]",
    "symbolic link": "float(os.readlink('{name}.link'))",
    "import machinery": "len(list(PathFinder.find_spec('{name}_package', ['.', 'extra'])"
    ".submodule_search_locations))",
    "R": None,
}
IMPORTS = """
import os, sqlite3, subprocess
from importlib.machinery import PathFinder
from support import read_hidden
def generate(rng): return rng.normal()
"""


def set_value(project, monkeypatch, name, value):
    """Send `value`, 1 or 2, through every channel of the method `name`."""
    directory = project.directory
    project.write_files({f"{name}.hidden": value, f"{name}_package/x": ""})
    monkeypatch.setenv(f"VALUE_{name}", str(value))
    with closing(sqlite3.connect(directory / f"{name}.db", autocommit=True)) as database:
        database.executescript(f"drop table if exists t; create table t as select {value} as k")
    (directory / f"{name}.link").unlink(missing_ok=True)
    (directory / f"{name}.link").symlink_to(str(value))
    (portion := directory / "extra" / f"{name}_package").mkdir(parents=True, exist_ok=True)
    if value == 1:
        portion.rmdir()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("seed", range(2))
def test_cached_run_equals_fresh_run(project, monkeypatch, rscript, seed):
    rng, code, methods = random.Random(seed), IMPORTS, {}
    channels = {f"m{i}": name for i, name in enumerate(rng.sample(list(CHANNELS), len(CHANNELS)))}
    for name, channel in channels.items():
        if channel == "R":
            r_code = f'{name} <- function(data) data + as.numeric(Sys.readlink("{name}.link"))'
            project.write_files({"fit.R": r_code})
        elif rng.random() < 0.3:  # read once, at import
            code += f"K_{name} = {CHANNELS[channel].format(name=name)}\n"
            code += f"def {name}(data): return data + K_{name}\n"
        else:
            code += f"def {name}(data): return data + {CHANNELS[channel].format(name=name)}\n"
        methods[name] = {"code": "fit.R" if channel == "R" else "study.py"}
        set_value(project, monkeypatch, name, 1)
    project.write_files({"study.py": code})
    previous = project.run_study(methods=methods)
    names = rng.sample(list(channels), len(channels))
    for changed_names in (names[:3], names[3:]):
        for name in changed_names:
            set_value(project, monkeypatch, name, 2)
        fresh = project.run_without_cache(methods=methods)
        assert {name for name in fresh if fresh[name] != previous[name]} == set(changed_names)
        assert project.run_study(verify=False, methods=methods) != fresh
        assert project.run_study(methods=methods) == fresh
        previous = fresh
