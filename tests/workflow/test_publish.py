import errno
import json
import shutil

import pytest

from simstat.core.errors import SimstatError
from simstat.workflow.process_control import format_user_error
from simstat.workflow.publish import MANIFEST_FILE, PublishPlan, publish_files
from simstat.workflow.stage_manifest import write_public_files, write_stage_directory


def publish_texts(directory, files, owner="a", part="page", is_complete=True):
    stage_directory = directory.with_name(f"{directory.name}-{part}")
    with write_stage_directory(stage_directory, "key"):
        write_public_files(stage_directory, {name: text.encode() for name, text in files.items()})
    publish_plan = PublishPlan(directory, owner, {part: stage_directory}, is_complete)
    messages = publish_files(publish_plan)
    assert publish_plan.is_published()
    return messages


def read_published_files(directory):
    files = (path for path in directory.rglob("*") if path.is_file() and path.name != MANIFEST_FILE)
    return {path.relative_to(directory).as_posix(): path.read_text() for path in files}


def test_only_unmodified_managed_files_are_removed(tmp_path):
    publish_texts(
        tmp_path,
        {"index.html": "A", "figures/a/x.svg": "x", "tables/a.csv": "1", "tables/b.csv": "2"},
    )
    (tmp_path / "tables/mine.csv").write_text("mine")
    (tmp_path / "tables/b.csv").write_text("annotated")
    publish_texts(tmp_path, {"index.html": "B"})
    assert read_published_files(tmp_path) == {
        "index.html": "B",
        "tables/mine.csv": "mine",
        "tables/b.csv": "annotated",
    }
    assert not (tmp_path / "figures").exists()


def test_files_of_another_config_are_preserved(tmp_path):
    publish_texts(tmp_path, {"index.html": "A", "tables/a.csv": "1"})
    publish_texts(tmp_path, {"index.html": "B", "tables/b.csv": "2"}, owner="b")
    assert read_published_files(tmp_path) == {
        "index.html": "B",
        "tables/a.csv": "1",
        "tables/b.csv": "2",
    }
    publish_texts(tmp_path, {"index.html": "A"})
    assert read_published_files(tmp_path) == {"index.html": "A", "tables/b.csv": "2"}


def test_partial_publish_removes_only_its_stage_files(tmp_path):
    publish_texts(tmp_path, {"index.html": "A"})
    publish_texts(tmp_path, {"a.csv": "1", "a.old.csv": "2"}, part="tables", is_complete=False)
    publish_texts(tmp_path, {"a.csv": "3"}, part="tables", is_complete=False)
    assert read_published_files(tmp_path) == {"index.html": "A", "a.csv": "3"}


def test_each_manual_edit_is_backed_up(tmp_path):
    assert publish_texts(tmp_path, {"a.tex": "1"}) == []
    for edit, backup_name in (("mine", "a.edited.tex"), ("again", "a.edited-2.tex")):
        (tmp_path / "a.tex").write_text(edit)
        (message,) = publish_texts(tmp_path, {"a.tex": "2"})
        assert backup_name in message
    assert read_published_files(tmp_path) == {
        "a.tex": "2",
        "a.edited.tex": "mine",
        "a.edited-2.tex": "again",
    }


def test_manifest_of_hash_lists_is_accepted(tmp_path):
    publish_texts(tmp_path, {"a.csv": "1"})
    entries = json.loads((tmp_path / MANIFEST_FILE).read_text())
    (tmp_path / MANIFEST_FILE).write_text(json.dumps({k: v["hashes"] for k, v in entries.items()}))
    assert publish_texts(tmp_path, {"a.csv": "2"}) == []
    assert read_published_files(tmp_path) == {"a.csv": "2"}


def test_leftover_temporary_files_are_removed(tmp_path):
    (tmp_path / "a[1].csv.0123abcd.tmp").write_text("half")
    publish_texts(tmp_path, {"a[1].csv": "1"})
    assert read_published_files(tmp_path) == {"a[1].csv": "1"}


def test_unmanaged_file_is_not_overwritten(tmp_path):
    (tmp_path / "index.html").write_text("my site")
    with pytest.raises(SimstatError, match="no record of writing it"):
        publish_texts(tmp_path, {"index.html": "A", "tables/a.csv": "1"})
    assert read_published_files(tmp_path) == {"index.html": "my site"}


def test_full_disk_leaves_previous_report_intact(tmp_path, monkeypatch):
    first, second = ({"index.html": v, "a.csv": v, "b.csv": v} for v in "AB")
    publish_texts(tmp_path, first)
    has_space, copy_file = iter([True, True]), shutil.copyfile

    def copy_until_full(source, path):
        copy_file(source, path)
        if not next(has_space, False):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError) as caught:
        patch.setattr(shutil, "copyfile", copy_until_full)
        publish_texts(tmp_path, second)
    assert format_user_error(caught.value).startswith("The disk is full")
    assert read_published_files(tmp_path) == first
    publish_texts(tmp_path, second)
    assert read_published_files(tmp_path) == second
