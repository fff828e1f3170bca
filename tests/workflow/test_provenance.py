"""Provenance records the dependencies of user code, and labels its times correctly."""

import json
import subprocess
import textwrap
from importlib.metadata import version

import pandas as pd

CONFIG = """
studies:
  study:
    kind: custom
    replications: 3
    methods: {sleeping: {}, importing: {}, in_r: {code: fits.R}}
"""
PYTHON_SOURCE = """
import time
import networkish
lazy import deferred
def sleeping(): time.sleep(0.05); return networkish.VALUE + deferred.VALUE
def importing():
    import psutil
    return 1
"""


def test_versions_and_times_are_recorded_also_from_the_cache(
    tmp_path, command, rscript, monkeypatch
):
    site = tmp_path / "site-packages"
    for name in ("networkish", "deferred", "unused"):
        (site / f"{name}-1.2.dist-info").mkdir(parents=True)
        (site / f"{name}-1.2.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 1.2\n")
        (site / f"{name}.py").write_text("VALUE = 1")
    monkeypatch.setenv("PYTHONPATH", str(site))
    (tmp_path / "study.py").write_text(textwrap.dedent(PYTHON_SOURCE))
    (tmp_path / "fits.R").write_text(
        'library(codetools)\nin_r <- function() { loadNamespace("lattice"); 1 }'
    )
    query = """versions <- installed.packages()[c('codetools', 'lattice'), 'Version']
        cat(format(getRversion()), versions)"""
    r_versions = subprocess.check_output(["Rscript", "-e", query], text=True).split()
    expected = {"networkish": "1.2", "deferred": "1.2", "psutil": version("psutil")}
    expected |= dict(zip(["R", "codetools (R)", "lattice (R)"], r_versions, strict=True))

    run_seconds = set()
    for title in ("fresh", "cached"):
        (tmp_path / "config.yaml").write_text(f"title: {title}{CONFIG}")
        command("simstat", "run", "--cores", 1, cwd=tmp_path)
        provenance = json.loads((tmp_path / "reports/provenance.json").read_text())
        assert {name: provenance["versions"].get(name) for name in expected} == expected
        assert not {"unused", "stats (R)"} & provenance["versions"].keys()
        page = (tmp_path / "reports/index.html").read_text()
        assert f"<title>{title}" in page and f"R&nbsp;{expected['R']}" in page
        assert "elapsed in simulations" in page and "of CPU" not in page
        run_seconds.add(provenance["seconds"])
    assert len(run_seconds) == 1
    assert pd.read_csv(tmp_path / "reports/timings.csv")["seconds"].item() >= 0.05
