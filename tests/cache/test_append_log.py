"""The append log, which many cells and concurrent processes share."""

import os

import pytest

from simstat.cache import append_log
from simstat.cache.append_log import AppendLog

CELL, OTHER_CELL, KEY, SPAN = "a" * 32, "b" * 32, "c" * 32, (0, 10)


@pytest.fixture(autouse=True)
def always_scan(monkeypatch):
    monkeypatch.setattr(append_log, "_SCAN_INTERVAL", -1)


def write_records(directory, values_by_cell):
    log = AppendLog(directory)
    for cell_key, value in values_by_cell.items():
        log.select_cell(cell_key).append_record(KEY, SPAN, value)
    log.flush()
    return log


def read_value(log, cell_key):
    return log.select_cell(cell_key).read_record(KEY, SPAN)


def test_reader_finds_a_record_once_its_writer_has_completed_it(tmp_path):
    (path,) = write_records(tmp_path, {CELL: 1, OTHER_CELL: 2}).list_files()
    content, reader, values = path.read_bytes(), AppendLog(tmp_path), []
    for size in range(len(content) + 1):
        path.write_bytes(content[:size])
        values.append((read_value(reader, CELL), read_value(reader, OTHER_CELL)))
    half = len(content) // 2
    assert values == [(None, None)] * half + [(1, None)] * half + [(1, 2)]


def test_intact_copy_replaces_a_corrupt_record(tmp_path):
    for _ in range(2):
        paths = write_records(tmp_path, {CELL: "value"}).list_files()
    for path, expected in zip(paths, ("value", None), strict=True):
        path.write_bytes(path.read_bytes().replace(b"value", b"VALUE"))
        assert read_value(AppendLog(tmp_path), CELL) == expected


def test_reader_follows_a_record_that_removal_has_moved(tmp_path):
    cell_log = write_records(tmp_path, {OTHER_CELL: 2, CELL: 1}).select_cell(CELL)
    assert AppendLog(tmp_path).remove_records({OTHER_CELL + KEY}) > 0
    assert cell_log.read_record(KEY, SPAN) == 1
    assert read_value(cell_log.shared_log, OTHER_CELL) is None


def test_removal_applies_only_before_the_cutoff_and_preserves_age(tmp_path):
    (path,) = write_records(tmp_path, {CELL: "old", OTHER_CELL: "old"}).list_files()
    os.utime(path, (100, 100))
    write_records(tmp_path, {CELL: "new"})
    for cell_key in (CELL, OTHER_CELL):
        AppendLog(tmp_path).remove_records({cell_key + KEY}, cutoff=200)
    assert [read_value(AppendLog(tmp_path), key) for key in (CELL, OTHER_CELL)] == ["new", None]


def test_file_count_is_independent_of_the_cell_count(study, tmp_path):
    counts = []
    for seed, sample_sizes in enumerate(([5], list(range(5, 25)))):
        study(kind="estimators", m=sample_sizes, replications=20, seed=seed)
        counts.append(len(list(tmp_path.glob("results/[bc][le]*/*/*/*"))))
    assert counts == [2, 4]
