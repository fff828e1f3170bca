"""Runs the tutorial's listings."""

import re

import simstat


def test_tutorial_produces_documented_files(root, tmp_path):
    text = (root / "docs/tutorial.md").read_text("utf-8")
    (code,) = re.findall(r"```python\n(.*?)```", text, re.S)
    config = re.findall(r"```yaml\n(.*?)```", text, re.S)[-1]
    (tmp_path / "study.py").write_text(code)
    (tmp_path / "config.yaml").write_text(config.replace("10000", "500"))
    result = simstat.run(tmp_path / "config.yaml", cores=1)
    assert set(result["intervals"]["verdict"].dropna()) - {""} == {"agrees"}
    expected_files = re.findall(r"^\| `(\S+)` \|", text, re.M)
    assert len(expected_files) == 5
    assert [name for name in expected_files if not (tmp_path / "reports" / name).is_file()] == []
