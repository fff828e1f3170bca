import pytest

from simstat.config.loader import read_config
from simstat.config.overrides import apply_overrides, restore_override_types
from simstat.core.errors import ConfigError
from simstat.planning.plan_cache import PlanCache

CONFIG = "studies: {s: {kind: custom, replications: 3, factors: %s}}"


@pytest.mark.parametrize(
    "factors",
    ["{shifted: [true, false], n: 20}", "{n: ['20', 010, 1e-3, no, null], a: ['1/2', 1/2]}"],
)
def test_override_equals_the_same_text_in_the_file(tmp_path, factors):
    (path := tmp_path / "config.yaml").write_text(CONFIG % factors)
    expected = read_config(path).document.value["studies"]["s"]["factors"]
    path.write_text(CONFIG % "{n: 1}")
    config = read_config(path, [f"studies={{s: {{factors: {factors}}}}}"])
    actual = config.document.value["studies"]["s"]["factors"]
    assert actual == expected
    for name, levels in expected.items():
        if isinstance(levels, list):
            assert list(map(type, actual[name])) == list(map(type, levels))


def test_repeated_keys_merge_and_quoted_numbers_stay_text():
    arguments = ["a={b: 1}", "a={c: '2'}", "title='2024'", "text=x=y"]
    assert apply_overrides({}, arguments) == {
        "a": {"b": 1, "c": "2"},
        "title": "2024",
        "text": "x=y",
    }


@pytest.mark.parametrize("argument", ["studies={a: [1", "studies={a: {m: [1,000, 2]}}"])
def test_invalid_override_names_its_key(argument):
    with pytest.raises(ConfigError, match=r"^--config studies: "):
        apply_overrides({}, [argument])


def test_module_config_gets_the_types_of_its_hosts_arguments():
    arguments = ["simulation={studies: {s: {n: 20, id: '7'}}}", "other=[x", "seed=5"]
    untyped = {"simulation": {"studies": {"s": {"n": "20", "id": "7"}}}, "other": "[x", "seed": 5}
    module_config = {"seed": 1, "studies": {"s": {"n": "20", "id": "7", "m": "3"}}}
    expected = {"seed": 1, "studies": {"s": {"n": 20, "id": "7", "m": "3"}}}
    assert restore_override_types(module_config, untyped, arguments) == expected


def test_cached_plan_distinguishes_quoted_overrides(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "config.yaml").write_text("studies: {s: {kind: estimators, m: 4}}")
    PlanCache(path, ["title=1/2x"], tmp_path).rebuild_plan()
    assert PlanCache(path, ["title=1/2x"], tmp_path).load_if_current() is not None
    assert PlanCache(path, ["title='1/2x'"], tmp_path).load_if_current() is None


def test_user_code_receives_typed_overrides_through_snakemake(command, tmp_path):
    (tmp_path / "config.yaml").write_text(CONFIG % "{n: 1}")
    (tmp_path / "study.py").write_text(
        "def generate(rng, shifted, n, site):\n"
        "    assert (type(shifted), n, site) == (bool, 20, '20')\n"
        "    return rng.normal()\n"
        "def mean(data): return data\n"
    )
    override = "studies={s: {factors: {shifted: [true, false], n: 20, site: '20'}}}"
    arguments = ["run", "-c", 1, "--", "reports/tables/s.csv", "--config", override]
    command("simstat", *arguments, cwd=tmp_path)
    assert "False" in (tmp_path / "reports/tables/s.csv").read_text()
