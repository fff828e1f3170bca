"""`simstat watch`, tested over HTTP."""

import re
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path
from queue import SimpleQueue

import psutil
import pytest

from simstat.commands.watch.report_server import ReportServer

CONFIG = """\
title: First
studies:
  own: {kind: custom, code: study.py, methods: [constant], replications: 20}
"""
CODE = """\
from helpers import size
def generate(rng):
    return rng.normal()
def truth():
    return 0
def constant(data):
    return size.VALUE
"""
INFINITE_LOOP = """\
import os, pathlib
pathlib.Path("pid").write_text(str(os.getpid()))
while True: pass
"""


@pytest.fixture(scope="module")
def project_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("watched")
    (directory / "config.yaml").write_text(CONFIG)
    (directory / "study.py").write_text(CODE)
    (directory / "helpers").mkdir()
    (directory / "helpers/size.py").write_text(INFINITE_LOOP)
    return directory


@pytest.fixture(scope="module")
def watcher(project_directory):
    argv = [sys.executable, "-m", "simstat", "watch", "--no-browser", "--cores", "1"]
    with subprocess.Popen(
        argv, cwd=project_directory, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            address = re.search(r"127\.0\.0\.1:(\d+)(/\w+)/", process.stdout.readline())
            process.port, process.prefix = int(address[1]), address[2]
            yield process
            descendants = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.terminate()
    assert not psutil.wait_procs(descendants, timeout=60)[1]


def fetch_path(watcher, path, prefix=None, **headers):
    connection = HTTPConnection("127.0.0.1", watcher.port)
    connection.request(
        "GET", (watcher.prefix if prefix is None else prefix) + path, headers=headers
    )
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def wait_for_text(watcher, text, path="/"):
    for _ in range(1200):
        if text in (page := fetch_path(watcher, path)[1]):
            return page
        assert watcher.poll() is None
        time.sleep(0.1)
    pytest.fail(f"{path} never had {text}")


def assert_save_kills_infinite_loop(watcher, directory, name, text):
    pid_file = directory / "pid"
    while not (pid_file.exists() and pid_file.read_text()):
        assert watcher.poll() is None
        time.sleep(0.05)
    looping_process = psutil.Process(int(pid_file.read_text()))
    pid_file.unlink()
    (directory / name).write_text(text)
    looping_process.wait(120)


def test_page_updates_on_save_and_survives_errors(watcher, project_directory):
    assert_save_kills_infinite_loop(watcher, project_directory, "helpers/size.py", "VALUE = = 1")
    wait_for_text(watcher, "SyntaxError")
    (project_directory / "helpers/size.py").write_text("VALUE = 4321")
    wait_for_text(watcher, "bias,4321.0", "/tables/own.csv")
    (project_directory / "helpers/size.py").write_text("VALUE = 8765")
    wait_for_text(watcher, "bias,8765.0", "/tables/own.csv")

    (project_directory / "config.yaml").write_text(CONFIG + "<b>: 1\n")
    page = wait_for_text(watcher, "config.yaml, line 4: &lt;b&gt;")
    assert "<title>First" in page

    (project_directory / "saved").write_text(CONFIG.replace("First", "Second"))
    (project_directory / "saved").replace(project_directory / "config.yaml")  # as many editors save
    wait_for_text(watcher, "<title>Second")
    wait_for_text(watcher, 'tabindex="0"></pre>')


def test_server_exposes_only_report_files_on_loopback(watcher, project_directory):
    (project_directory / "helpers/size.py").write_text("VALUE = 8765")
    wait_for_text(watcher, "bias,8765.0", "/tables/own.csv")
    listening = [c for c in psutil.Process(watcher.pid).net_connections() if c.status == "LISTEN"]
    assert [c.laddr.ip for c in listening] == ["127.0.0.1"]
    (project_directory / "reports/mine.txt").write_text("mine")
    for path in (
        "/../config.yaml",
        "/%2e%2e/study.py",
        f"/{project_directory}/study.py",
        "/mine.txt",
        "/tables",
    ):
        assert fetch_path(watcher, path)[0] == 404
    assert fetch_path(watcher, "/", Host="elsewhere.invalid")[0] == 403


def test_watch_recovers_from_infinite_loop_at_import(watcher, project_directory):
    (project_directory / "helpers/size.py").write_text("VALUE = 8765")
    wait_for_text(watcher, "bias,8765.0", "/tables/own.csv")
    (project_directory / "pid").unlink(missing_ok=True)
    (project_directory / "study.py").write_text(INFINITE_LOOP + CODE)
    assert_save_kills_infinite_loop(
        watcher, project_directory, "study.py", CODE.replace("size.VALUE", "2468")
    )
    wait_for_text(watcher, "bias,2468.0", "/tables/own.csv")


@pytest.mark.parametrize("path", ["/", "/index.html", "/tables/own.csv", "/.status"])
def test_every_path_requires_the_token(watcher, path):
    for prefix in ("", "/", watcher.prefix[:-1], f"{watcher.prefix}0", "/%C3%A9"):
        status, body = fetch_path(watcher, path, prefix)
        assert status == 403 and watcher.prefix not in body
    assert fetch_path(watcher, "")[0] == 302


def test_browser_command_line_has_no_token(tmp_path, monkeypatch):
    monkeypatch.setattr("webbrowser.open", (opened := SimpleQueue()).put)
    with ReportServer(0) as server, server.open_in_browser(tmp_path):
        redirect_file = Path.from_uri(uri := opened.get(timeout=60))
        assert server.token not in uri and server.url in redirect_file.read_text()
        assert redirect_file.stat().st_mode & 0o077 == 0
    assert not redirect_file.exists()
