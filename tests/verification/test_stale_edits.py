"""After each of these edits, a cached run gives the value of a fresh one.

Every case is a method of one study, in a file of its own. It returns 1, and 2 after its edit.
"""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field

import pandas as pd
import pytest

IMPORTS = "import glob, os, sqlite3\nimport numpy as np, pandas as pd\nfrom pathlib import Path\n"


@dataclass
class Case:
    code: str  # defines `m`; <K> is 1, and then 2
    files: dict = field(default_factory=dict)  # their texts may hold <K>
    new_file: str = ""  # exists only after the edit
    needs_verification: bool = False  # neither the fingerprint nor the tracer sees the edit
    is_r: bool = False
    settings: dict = field(default_factory=dict)


def return_value(expression, **options):
    return Case(f"def m(): return {expression}", **options)


def r_case(code, **options):
    return Case(code, is_r=True, **options)


LAZY_CODE = "lazy import lazy_helper\ndef m(): return lazy_helper.K"
CASES = {
    "parent_directory": return_value(
        "float(np.loadtxt('../data/k.txt'))", files={"../data/k.txt": "<K>"}
    ),
    "parent_from_file": return_value(
        "float((Path(__file__).parent.parent / 'data' / 'j.txt').read_text())",
        files={"../data/j.txt": "<K>"},
    ),
    "linked_code": Case(""),
    "search_path": Case("import on_path\ndef m(): return on_path.K"),
    "search_path_in_call": return_value("__import__('on_path_too').K"),
    "parquet": return_value(
        "pd.read_parquet(Path(__file__).parent / 'd' / 'b.parquet').k[0]", needs_verification=True
    ),
    "parquet_by_template": return_value(
        "pd.read_parquet(f'c{len([])}.parquet').k[0]", needs_verification=True
    ),
    "partitioned": return_value("pd.read_parquet('parts').k[0]", needs_verification=True),
    "sqlite_uri": return_value(
        "sqlite3.connect('file:b.db?mode=ro', uri=True).execute('select k from t').fetchone()[0]"
    ),
    "walk": return_value(
        "sum(len(files) for *_, files in os.walk('tree'))",
        files={"tree/a/x": ""},
        new_file="tree/a/b/y",
    ),
    "glob_root": return_value(
        "len(glob.glob('*.txt', root_dir='g'))", files={"g/a.txt": ""}, new_file="g/b.txt"
    ),
    "access": return_value("1 + os.access('flag', os.R_OK)", new_file="flag"),
    "subdirectories": return_value(
        "len(list(Path('sites').iterdir()))", files={"sites/a/x": ""}, new_file="sites/b/x"
    ),
    "home": return_value(
        "float((Path.home() / '.local/share/k').read_text())",
        files={"../../home/.local/share/k": "<K>"},
    ),
    "write_if_missing": Case(
        "def m():\n  if not (p := Path('memo')).exists(): p.write_text('1')\n"
        "  return float(p.read_text())",
        new_file="memo",
        needs_verification=True,
    ),
    "temperature": return_value("float(os.environ['TEMPERATURE'])"),
    "variable_in_helper": Case(
        "def _get(name): return os.environ[name]\ndef m(): return float(_get('SLURM_' + 'DOSE'))"
    ),
    "condition": Case(
        "STRICT = <K> == 2\nif STRICT: np.seterr(under='raise')\n"
        "def m(): return 1 + (np.geterr()['under'] == 'raise')"
    ),
    "unused_result": Case(
        "_ = np.set_printoptions(edgeitems=<K>)\ndef m(): return np.get_printoptions()['edgeitems']"
    ),
    "signature": Case(
        "from numba import njit\nSIGNATURE = ['int64(float64)', 'float64(float64)'][<K> - 1]\n"
        "@njit(SIGNATURE)\ndef _f(x): return x\ndef m(): return 2 * _f(1.5) - 1"
    ),
    "subclass": Case(
        "class Base: pass\nclass A(Base): k = <K>\ndef m(): return Base.__subclasses__()[0].k"
    ),
    "lazy_first": Case(LAZY_CODE, files={"lazy_helper.py": "K = <K>"}),
    "lazy_second": Case(LAZY_CODE + " + 0"),
    "r_built_name": r_case(
        'fit_a <- function() <K>\nm <- function() do.call(paste0("fit_", "a"), list())'
    ),
    "r_name_in_config": r_case(
        "chosen <- function(x) <K>\nm <- function(fun) sapply(1, fun)", settings={"fun": "chosen"}
    ),
    "r_s3_method": r_case(
        "coef.robust.fit <- function(object, ...) <K>\n"
        'm <- function() coef(structure(1, class = "robust.fit"))'
    ),
    "r_variable": r_case('m <- function() as.numeric(Sys.getenv("TEMPERATURE"))'),
    "r_sourced_directory": r_case(
        'for (f in list.files("R", full.names = TRUE)) source(f)\nm <- function() K',
        files={"R/a.R": "K <- 1"},
        new_file="R/b.R",
    ),
    "r_script": r_case(
        'm <- function() as.numeric(system("sh shift.sh", intern = TRUE))',
        files={"shift.sh": "echo <K>"},
    ),
}  # fmt: skip


def get_file_name(name):
    return f"case_{name}.{'R' if CASES[name].is_r else 'py'}"


def write_inputs(project, monkeypatch, value):
    directory = project.directory
    for name, case in CASES.items():
        files = {get_file_name(name): ("" if case.is_r else IMPORTS) + case.code, **case.files}
        project.write_files(
            {
                k: text.replace("<K>", str(value))
                for k, text in files.items()
                if k != "case_linked_code.py"
            }
        )
        if case.new_file and value == 2:
            project.write_files({case.new_file: "K <- 2" if case.is_r else 2})
    for k in (1, 2):
        project.write_files({f"version{k}.py": f"def m(): return {k}"})
        project.write_files({f"../../lib{k}/on_path{end}.py": f"K = {k}" for end in ("", "_too")})
    (link := directory / "case_linked_code.py").unlink(missing_ok=True)
    link.symlink_to(f"version{value}.py")
    monkeypatch.syspath_prepend(directory.parent.parent / f"lib{value}")
    for name in ("d/b.parquet", "c0.parquet", "parts/site=a/0.parquet"):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame({"k": [value]}).to_parquet(directory / name)
    with closing(sqlite3.connect(directory / "b.db", autocommit=True)) as database:
        database.executescript(f"drop table if exists t; create table t as select {value} as k")
    for name in ("TEMPERATURE", "SLURM_DOSE"):
        monkeypatch.setenv(name, str(value))


@pytest.fixture(scope="module")
def means(shared_project, rscript):
    """The means before the edits, after them without verification, and after them with it.

    The project is copied with its parent directory and its cache, and the copy is edited.
    """
    project, root = shared_project, shared_project.directory.parent
    (root / "original").mkdir()
    project.directory = project.directory.rename(root / "original" / "project")
    project.write_files({"study.py": ""})
    methods = {k: {"code": f"{get_file_name(k)}:m", **case.settings} for k, case in CASES.items()}
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("HOME", str(root / "home"))
        write_inputs(project, monkeypatch, 1)
        before = project.run_study(methods=methods)
        shutil.copytree(root / "original", root / "copy", symlinks=True)
        project.directory = root / "copy" / "project"
        write_inputs(project, monkeypatch, 2)
        return before, *(project.run_study(verify, methods=methods) for verify in (False, True))


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("name", CASES)
def test_cached_run_gives_new_value(means, name):
    before, unverified, verified = (run[name] for run in means)
    assert (before, verified) == (1, 2)
    assert unverified == 2 or CASES[name].needs_verification
