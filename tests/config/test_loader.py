import math

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from simstat.config.yaml_parser import dump_yaml, parse_yaml
from simstat.core.errors import ConfigError
from simstat.planning.plan import load_plan
from simstat.studies import registry

BASE_CONFIG = """\
title: Größe
studies:
  a:
    kind: estimators
    replications: 1e3  # a comment
    m: [2, 10]
"""


@pytest.fixture
def planner(tmp_path):
    def plan_text(text, **overrides):
        (tmp_path / "config.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        return load_plan(tmp_path / "config.yaml", [f"{k}={v}" for k, v in overrides.items()])

    return plan_text


def collect_errors(planner, text):
    with pytest.raises(ConfigError) as exc_info:
        planner(text)
    return str(exc_info.value).splitlines()


def test_yaml_is_version_1_2():
    text = "a: 1e-3\nb: 1e6\nc: no\nd: 010\ne: 2027-01-03\n1: true\nf: 1_000\n"
    expected = {"a": 0.001, "b": 1e6, "c": "no", "d": 10, "e": "2027-01-03", "1": True, "f": 1000}
    assert parse_yaml(text).value == expected


@pytest.mark.parametrize(
    "content",
    [
        BASE_CONFIG.replace("\n", "\r\n").encode(),
        BASE_CONFIG.encode("utf-8-sig"),
        ("---\n" + BASE_CONFIG + "...\n").encode(),
        BASE_CONFIG.replace("    ", "\xa0" * 4).encode(),
        BASE_CONFIG.replace("[2, 10]", "\n      - 2\n      - 10").encode(),
        BASE_CONFIG.replace("[2, 10]", "[2,10]").encode(),
    ],
)
def test_encoding_and_layout_variants_give_same_plan(planner, content):
    expected, actual = planner(BASE_CONFIG), planner(content)
    assert (actual.title, actual.studies["a"].cache_key) == (
        "Größe",
        expected.studies["a"].cache_key,
    )


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16", 1), ("utf-16-le", 1)])
def test_non_utf8_config_is_rejected_with_line_number(planner, encoding, line):
    assert collect_errors(planner, "seed: 1\ntitle: Größe\n".encode(encoding)) == [
        f"config.yaml: line {line} is not UTF-8 text, or has a NUL character. "
        "Save the file as UTF-8."
    ]


def test_all_errors_are_reported_with_line_numbers(planner):
    text = """\
titel: x
studies:
  a:
    kind: estimators
    m: [1,000, 10,000]
    distribution: {name: normal, sd: -1}
    methods: [mean, var_mel]
  b:
    kind: estimators
    m: 1
    replicatons: 5
    seed: 1
    seed: 2
  c: {kind: solver}
  d: {kind: cross_validation, n: 5, folds: 10}
"""
    expected = [
        ("line 1: titel:", "Did you mean 'title'?"),
        ("line 5: studies.a.m:", "'1,000' would be read as two numbers"),
        ("line 6: studies.a.distribution.sd:", "above 0, not -1"),
        ("line 7: studies.a.methods.var_mel:", "unknown method. Did you mean 'var_mle'?"),
        ("line 10: studies.b.m:", "needs m of 2 or more"),
        ("line 11: studies.b.replicatons:", "Did you mean 'replications'?"),
        ("line 13: studies.b.seed:", "repeats the key of line 12"),
        ("line 14: studies.c.kind:", "Did you mean 'solvers'?"),
        ("line 15: studies.d.folds:", "10"),
    ]
    errors = collect_errors(planner, text)
    for location, message in expected:
        assert any(location in line and message in line for line in errors), (location, errors)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("studies:\n\ta: {kind: estimators}\n", "line 2: a tab"),
        ("studies: [a\n", "not YAML"),
        ("", "needs keys"),
        ("title: x\n", "studies: is missing"),
        ("studies: {a: {kind: estimators, replications: 1,000}}", "a comma splits this number"),
        ("studies: {a: {kind: estimators, m: '2, 5'}}", "a list in brackets"),
        ("studies: {a: {kind: estimators, m: true}}", "needs a number, not true"),
        ("studies: {a: {kind: estimators, reference: maen}}", "not one of the study's methods"),
        ("studies: {a: {kind: estimators, exclude: [{m: 7}]}}", "matches nothing"),
        ("studies: {a: {kind: estimators, replications: {mcse: {bais: 1}}}}", "mean 'bias'"),
        ("studies: {../a: {kind: estimators}}", "a file's name"),
        ("studies: {a: {kind: estimators}, A: {kind: estimators}}", "letter case"),
        ("studies: {a.differences: {kind: estimators}}", "further tables"),
        ("output: results\nstudies: {a: {kind: estimators}}", "disposable cache"),
        ("title: !!python/name:os.system x\nstudies: {a: {kind: estimators}}", "is not read"),
    ],
)
def test_error_message_states_cause(planner, text, message):
    assert message in "\n".join(collect_errors(planner, text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "a0: &a0 [x]\n"
            + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12)),
            "aliases",
        ),
        ("a: &a [*a]", "its own anchor"),
        ("a: " + "[" * 5000, "nested"),
        ("#" * 3_000_000, "bytes at most"),
        (
            "studies: {a: {kind: estimators, m: &r {from: 2, to: 9e4}, distribution: {sd: *r}}}",
            "the limit is 100,000",
        ),
        ("studies: {a: {kind: estimators, m: 1e12}}", "GB of memory"),
        ("studies: {a: {kind: solvers, n: 1e7, p: 1e5}}", "memory"),
    ],
    ids=range(7),
)
def test_input_exceeding_limit_is_rejected(planner, text, message):
    assert message in "\n".join(collect_errors(planner, text))


def test_anchors_merges_and_overrides_are_applied(planner):
    text = "studies:\n  a: &base {kind: estimators, m: 4}\n  b: {<<: *base, m: 7}\n"
    result = planner(text, seed=5, studies={"a": {"replications": 9}})
    assert [study.cells[0].settings["m"] for study in result.studies.values()] == [4, 7]
    assert (result.seed, result.studies["a"].cell_plans[0].replications) == (5, 9)
    assert parse_yaml(result.studies["b"].config_excerpt).value == {
        "b": {"kind": "estimators", "m": 7}
    }


def test_sweeps_give_columns_and_exclusions_remove_methods(planner):
    text = """\
studies:
  a:
    kind: estimators
    distribution: {name: [normal, uniform], low: [-1, 0]}
    m: [2, 3]
    exclude: [{distribution: uniform, m: 2}, {method: [mean, var_mle], low: 0}]
"""
    cells = planner(text).studies["a"].cells
    assert [(*cell.labels.values(), len(cell.methods)) for cell in cells] == [
        ("normal", None, 2, 3), ("normal", None, 3, 3), ("uniform", -1, 3, 3), ("uniform", 0, 3, 1),
    ]  # fmt: skip
    assert list(cells[0].labels) == ["distribution", "distribution.low", "m"]


KEYWORDS = [
    "from",
    "to",
    "num",
    "step",
    "name",
    "mcse",
    "ridge",
    "lambda",
    "auto",
    "mean",
    "loo",
    "x",
]
YAML_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-3, 40)
    | st.floats()
    | st.sampled_from(KEYWORDS)
    | st.text(max_size=4),
    lambda children: (
        st.lists(children, max_size=3)
        | st.dictionaries(st.sampled_from(KEYWORDS), children, max_size=3)
    ),
    max_leaves=5,
)
FUZZ_SETTINGS = settings(
    max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def is_planned_or_rejected(planner, text):
    try:
        return all(study.cell_plans for study in planner(text).studies.values())
    except ConfigError as error:
        return str(error).startswith("config.yaml")


@FUZZ_SETTINGS
@given(st.sampled_from(sorted(registry.load_study_models())), st.data())
def test_arbitrary_settings_give_plan_or_config_error(planner, kind, data):
    keys = sorted(f.alias or k for k, f in registry.load_study_models()[kind].model_fields.items())
    study = data.draw(st.dictionaries(st.sampled_from(keys), YAML_VALUES, max_size=2))
    assert is_planned_or_rejected(planner, dump_yaml({"studies": {"a": {**study, "kind": kind}}}))


@FUZZ_SETTINGS
@given(
    st.integers(0, len(BASE_CONFIG)),
    st.integers(0, 3),
    st.text("\t\n :-,[]{}&*!|>'\"%@?#<=.1ea\x00é", max_size=4),
)
def test_arbitrary_typo_gives_plan_or_config_error(planner, offset, deleted_count, inserted):
    assert is_planned_or_rejected(
        planner, BASE_CONFIG[:offset] + inserted + BASE_CONFIG[offset + deleted_count :]
    )


def test_numeric_settings_accept_arithmetic(planner):
    text = """\
seed: 2^10
studies:
  a:
    kind: estimators
    replications: 10^3
    distribution: [{name: uniform, low: -pi, high: [pi/2, 2*pi]}, {name: gamma, a: 1/4}]
    m: {from: 0.1*30, to: 2^2}
    exclude: [{high: pi/2}]
"""
    result = planner(text)
    cells = [cell.settings for cell in result.studies["a"].cells]
    assert (result.seed, result.studies["a"].cell_plans[0].replications) == (1024, 1000)
    assert [cell["m"] for cell in cells] == [3, 4, 3, 4]
    assert cells[0]["distribution"] == {"name": "uniform", "low": -math.pi, "high": 2 * math.pi}
    assert cells[2]["distribution"]["a"] == 0.25


def test_user_factors_evaluate_arithmetic_except_labels(planner, tmp_path):
    (tmp_path / "study.py").write_text("def generate(rng, v): return 1\ndef fit(data): return 1\n")

    def parse_levels(yaml_text):
        cells = (
            planner(f"studies: {{a: {{kind: custom, factors: {{v: {yaml_text}}}}}}}")
            .studies["a"]
            .cells
        )
        return [cell.settings["factors"]["v"] for cell in cells]

    assert parse_levels("[pi, 1/4, 2^3, log(1)]") == [math.pi, 0.25, 8, 0]
    assert parse_levels("[18-25, e, '80/20', a/b, ci, pi]") == [
        "18-25",
        "e",
        "80/20",
        "a/b",
        "ci",
        "pi",
    ]
    assert parse_levels("[70/30, 50/50, 1/1, 60/20/20]") == ["70/30", "50/50", "1/1", "60/20/20"]
    assert parse_yaml(dump_yaml(parse_yaml("a: '1/2'").value)).value == {"a": "1/2"}


@pytest.mark.parametrize(
    ("study", "expected", "unexpected"),
    [
        ("{kind: priors, criterion: aic}", "Choose from", "Did you mean"),
        ("{kind: estimators, n: 5}", "Did you mean 'm'?", "Choose from"),
        ("{kind: bias_variance, sigma: 0.5}", "Did you mean 'noise_sd'?", "belongs"),
        ("{kind: estimators, sigma: 2}", "'sd'? It belongs under distribution", "Choose from"),
        ("{kind: priors, methods: {ridge: {alpha: 1}}}", "Did you mean 'lambda'?", "belongs"),
        ("{kind: estimators, sd: 2}", "It belongs under distribution", "Did you mean"),
        ("{kind: estimators, methods: {mean: {m: 3}}}", "further out", "Did you mean"),
        ("{kind: estimators, methods: [mode]}", "Choose from", "Did you mean"),
        ("{kind: estimators, repl: 5}", "Did you mean 'replications'?", "Choose"),
        ("{kind: estimators, m: 2-10}", "a list in brackets", "-8"),
        ("{kind: estimators, m: 2n}", "as in 2*pi", "Did you mean"),
        ("{kind: estimators, m: 1/0}", "needs a whole number", "inf"),
    ],
)
def test_error_has_only_relevant_hint(planner, study, expected, unexpected):
    (error,) = collect_errors(planner, f"studies: {{a: {study}}}")
    assert expected in error
    assert unexpected not in error
