import pytest

import simstat
from simstat.cache.append_log import AppendLog
from simstat.commands.check import check_config
from simstat.commands.clean import clean_cache
from simstat.core.errors import ConfigError
from simstat.planning.plan import load_plan
from simstat.workflow import job_actions
from simstat.workflow.staleness import Step, find_stale_steps


@pytest.fixture
def configs(tmp_path, monkeypatch):
    """Two configs that have run in one directory, and share a journal but not a method."""
    monkeypatch.chdir(tmp_path)
    paths = tmp_path / "config.yaml", tmp_path / "second one.yml"
    for path, method in zip(paths, ("mean", "median"), strict=True):
        path.write_text(f"studies: {{s: {{kind: estimators, m: 5, methods: [{method}]}}}}")
        job_actions.run_stage(Step("results", "s"), load_plan(path), 0)
    return paths


def count_cells(directory):
    return sum(len(AppendLog(path).list_keys()) for path in directory.glob("results/cells/*/*"))


def test_clean_keeps_the_results_of_another_config(configs, tmp_path):
    assert "Kept the results of second one.yml" in clean_cache(configs[0])
    assert Step("results", "s") not in find_stale_steps(load_plan(configs[1]))
    for entry in tmp_path.glob("results/cells/*/*/*"):
        entry.unlink()  # so that `check` has to find the replications in the journal
    assert all("all cached" in check_config(path, 1) for path in configs)


def test_drop_others_removes_them(configs, tmp_path):
    clean_cache(configs[0], drop_others=True)
    assert count_cells(tmp_path) == 1 and "all cached" in check_config(configs[0], 1)
    assert "all cached" not in check_config(configs[1], 1)
    assert [path.name for path in tmp_path.glob("results/stages/*")] == ["config"]


def test_results_of_a_deleted_config_are_removed(configs, tmp_path):
    configs[1].unlink()
    assert "Kept" not in clean_cache(configs[0]) and count_cells(tmp_path) == 1


def test_invalid_other_config_prevents_any_removal(configs, tmp_path):
    configs[1].write_text("studies: [")
    with pytest.raises(ConfigError, match="Nothing was removed: second one"):
        clean_cache(configs[0])
    assert count_cells(tmp_path) == 2


def test_clean_keeps_the_results_of_every_mapping(configs, tmp_path):
    for name, size in (("first", 6), ("second", 7)):
        study = {
            "kind": "estimators",
            "m": size,
            "methods": ["mean"],
            "report": [{"table": "main"}],
        }
        simstat.run({"studies": {name: study}}, cores=1)
    clean_cache(configs[0])
    assert count_cells(tmp_path) == 4
    clean_cache(configs[0], drop_others=True)
    assert count_cells(tmp_path) == 1
