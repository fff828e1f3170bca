import pkgutil

import pytest

from simstat.cache import store
from simstat.cache.source_hash import find_kind_dependencies
from simstat.core.source_imports import find_module_file, iter_imports
from simstat.workflow.job import Job
from simstat.workflow.local import fork_server

SOURCE = """
import numpy as np, scipy.linalg
lazy from simstat.numerics import (
    ridge,  # import pandas
)
TEXT = '''
import absent
'''
def load_table():
    try:
        from simstat.usercode import load_module
    except ImportError:
        import csv
"""


def test_iter_imports_finds_lazy_nested_and_submodule_imports(tmp_path):
    (path := tmp_path / "module.py").write_text(SOURCE)
    assert list(iter_imports(path)) == [
        ("numpy", False),
        ("scipy.linalg", False),
        ("simstat.numerics", True),
        ("simstat.numerics.ridge", True),
        ("simstat.usercode", True),
        ("csv", True),
    ]


def test_unknown_module_in_cache_key_is_an_error():
    with pytest.raises(ModuleNotFoundError, match=r"simstat\.studies\.absent\.simulation"):
        find_kind_dependencies("absent")


def test_unknown_module_in_preload_list_is_an_error():
    with pytest.raises(ModuleNotFoundError, match=r"simstat\.absent"):
        Job("Simulating", "study", print, modules=("pandas", "simstat.absent:run"))


def test_preloaded_functions_exist():
    names = [name for name in fork_server.PAGE_MODULES if ":" in name]
    assert names and all(callable(pkgutil.resolve_name(name)) for name in names)


@pytest.mark.parametrize("name", sorted(store.PRESENTATION_PACKAGES))
def test_presentation_package_exists(name):
    assert find_module_file(f"simstat.{name}").is_file()
