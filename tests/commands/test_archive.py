"""`simstat archive`."""

import hashlib
import os
import shutil
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

import simstat
from simstat.commands.archive import command as archive_command
from simstat.commands.archive.command import create_archive
from simstat.commands.archive.inputs import InputLayout
from simstat.commands.archive.path_check import validate_no_absolute_paths
from simstat.config.loader import read_config
from simstat.core.errors import SimstatError
from simstat.planning.plan import build_plan

CONFIG = """\
studies:
  own:
    kind: custom
    code: study.py
    replications: 20
    report: [{table: main}]
  jobs:
    kind: estimates
    data: {file: %s/job_*.csv}  # outside the project
    truth: 1
    report: [{figure: zip}]
"""
CODE = """\
from pathlib import Path

import helper

def generate(rng):
    Path(".env").exists()
    Path("logs/last.txt").write_text("")
    return rng.normal(float(Path("../shared/mean.txt").read_text()), size=5)

def mean(data):
    return helper.SCALE * data.mean()
"""


def write_files(directory, contents):
    for name, content in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content)


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def format_job(seed):
    estimates = np.random.default_rng(seed).normal(1, 1, 12)
    return "replication,estimate,se\n" + "".join(f"{i},{b},1\n" for i, b in enumerate(estimates))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A project with inputs outside it, that has been packed into ../study.zip."""
    base = tmp_path_factory.mktemp("archive")
    write_files(base, {
        "thesis/config.yaml": CONFIG % (base / "cluster"),
        "thesis/study.py": CODE,
        "thesis/helper.py": "SCALE = 2\n",
        "thesis/.env": "TOKEN=secret",
        "thesis/logs/old.txt": "secret",
        "thesis/unused.py": "# secret",
        "shared/mean.txt": "3",
        "cluster/job_1.csv": format_job(1),
        "cluster/job_2.csv": format_job(2),
    })  # fmt: skip
    listing = create_archive(base / "thesis/config.yaml", base / "study.zip", True, 2)
    (base / "listing.txt").write_text(listing)
    return base / "thesis"


def test_archive_holds_exactly_the_used_files_and_lists_them(project):
    members = read_members(project.parent / "study.zip")
    (wheel,) = (name for name in members if name.endswith(".whl"))
    assert {name for name in members if not name.startswith("study/reports/")} == {
        "README.md", "requirements.txt", wheel, "shared/mean.txt", "study/config.yaml",
        "study/study.py", "study/helper.py", "study/logs/", "study/external/1/job_1.csv",
        "study/external/1/job_2.csv",
    }  # fmt: skip
    for path in filter(Path.is_file, (project / "reports").rglob("*")):
        assert members[f"study/{path.relative_to(project)}"] == path.read_bytes()
    assert members["study/config.yaml"].decode() == CONFIG % "./external/1"
    assert not any(bytes(project.parent) in content for content in members.values())
    requirements = members["requirements.txt"].decode().splitlines()
    assert {f"./{wheel}", f"numpy=={np.__version__}"} <= set(requirements)
    listing = (project.parent / "listing.txt").read_text()
    assert all(f"  {name}\n" in listing for name in members)
    assert "Not packed: .env" in listing


def test_unpacked_archive_reproduces_tables_and_holds_this_simstat(project, tmp_path):
    shutil.unpack_archive(project.parent / "study.zip", tmp_path)
    wheel_members = read_members(next(tmp_path.glob("*.whl")))
    package_directory = Path(simstat.__file__).parent
    for path in package_directory.rglob("*.py"):
        if "bundled" not in path.parts:
            assert (
                wheel_members[f"simstat/{path.relative_to(package_directory)}"] == path.read_bytes()
            )
    assert "simstat/bundled/workflow/rules/stages.smk" in wheel_members
    tables = tmp_path / "study/reports/tables"
    expected = {path.name: path.read_bytes() for path in tables.iterdir()}
    shutil.rmtree(tables)
    simstat.run(tmp_path / "study/config.yaml", 2)
    assert {"own.csv", "jobs.csv"} <= expected.keys()
    assert {path.name: path.read_bytes() for path in tables.iterdir()} == expected


def test_archive_is_deterministic_and_survives_a_failed_write(project, monkeypatch):
    path, config = project.parent / "study.zip", project / "config.yaml"
    expected = path.read_bytes()
    os.utime(project / "helper.py", (1e9, 1e9))
    create_archive(config, path, True, 2)
    assert path.read_bytes() == expected

    def write_partially(stream, members):
        stream.write(b"PK")
        raise OSError("disk full")

    monkeypatch.setattr(archive_command, "write_zip", write_partially)
    with pytest.raises(OSError, match="disk full"):
        create_archive(config, path, True, 2)
    assert path.read_bytes() == expected
    assert not list(project.parent.glob("*.tmp"))
    with pytest.raises(SimstatError, match="exists, and is not a zip file"):
        create_archive(config, config, True, 2)


def test_no_data_omits_rows_and_packs_a_current_report(project, tmp_path):
    config = project / "config.yaml"
    config.write_text(f"title: Revised\n{config.read_text()}")
    try:
        create_archive(config, tmp_path / "study.zip", False, 2)
        assert (project / "reports/figures/jobs/zip.svg").is_file()
        assert "Each line is one" in (project / "reports/index.html").read_text()
    finally:
        config.write_text(CONFIG % (project.parent / "cluster"))
    members = read_members(tmp_path / "study.zip")
    assert not [name for name in members if name.endswith((".parquet", ".svg", "mean.txt"))]
    assert not [name for name in members if "job_" in name]
    page = members["study/reports/index.html"].decode()
    assert "Revised" in page
    assert "Each line is one" not in page
    assert hashlib.sha256(format_job(1).encode()).hexdigest() in members["README.md"].decode()


def test_linked_and_installed_code_is_placed_where_imports_find_it(tmp_path, monkeypatch):
    write_files(tmp_path, {
        "project/config.yaml": "studies: {s: {kind: custom, code: study.py}}",
        "code/v2.py": "import sibling, own_library.core\ndef generate(rng): ...\ndef m(data): ...",
        "code/sibling.py": "",
        "editable/own_library/__init__.py": "",
        "editable/own_library/core.py": "",
        "editable/own_library/unused.py": "",
    })  # fmt: skip
    (tmp_path / "project/study.py").symlink_to(tmp_path / "code/v2.py")
    monkeypatch.syspath_prepend(tmp_path / "editable")
    with chdir(tmp_path / "project"):
        config = read_config(Path("config.yaml"))
        layout = InputLayout(build_plan(config, Path.cwd(), isolate=False), config.document)
    assert {str(location) for location, _ in layout.sources} == {
        "study.py", "sibling.py", "own_library/__init__.py", "own_library/core.py",
    }  # fmt: skip


def test_scenario_file_is_packed_by_a_relative_path_and_is_not_data(tmp_path):
    config_text = "studies: {s: {kind: estimators, methods: [mean], scenarios: %s}}"
    write_files(tmp_path, {
        "project/config.yaml": config_text % (tmp_path / "design.csv"), "design.csv": "m\n5\n10\n",
    })  # fmt: skip
    with chdir(tmp_path / "project"):
        config = read_config(Path("config.yaml"))
        layout = InputLayout(plan := build_plan(config, Path.cwd(), False), config.document)
        assert layout.list_data_files(plan.studies["s"]) == []
    assert [str(location) for location, _ in layout.sources] == ["external/1/design.csv"]
    assert layout.rewrite_config(config.document.text) == config_text % "./external/1/design.csv"


@pytest.mark.parametrize(
    ("line", "is_rejected"),
    [
        ('open("/mnt/lab/x.csv")', True),
        ('# setwd("/Users/someone/thesis")', True),
        (f"path = '{Path.home()}/notes'", True),
        ('open("../mnt/lab/x.csv")', False),
        ("# https://example.org/home/page", False),
    ],
)
def test_absolute_path_in_code_is_rejected_with_its_line(line, is_rejected):
    arguments = {"a.py": f"import os\n{line}\n".encode()}, ["a.py"], ["/mnt/lab/x.csv"]
    if is_rejected:
        with pytest.raises(SimstatError, match=r"a\.py, line 2: contains the absolute path"):
            validate_no_absolute_paths(*arguments)
    else:
        assert validate_no_absolute_paths(*arguments) is None
