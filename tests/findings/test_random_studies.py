"""Audit of every sentence of random studies of every kind against their CSV files."""

import json
import random
import runpy
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from simstat.findings import departures
from simstat.findings.scope import Scope, ScopeText
from simstat.report.export.csv import export_csv
from simstat.report.html.sentences import SentenceList
from simstat.report.study_report import StudyReport
from simstat.studies import registry
from simstat.study_results import design_text
from simstat.testing import run_study

FindingsAudit = runpy.run_path(str(Path(__file__).with_name("audit.py")))["Audit"]
SEEDS = range(2)
CODE = """
import numpy as np
def generate(rng, size, n=8, shift=0, skew=0):
    noise = rng.normal(size=(size, n))
    return shift + (np.exp(skew * noise) - np.exp(skew**2 / 2) if skew else noise)
def truth(shift=0): return shift
def normal(data, scale=1):
    return {"estimate": data.mean(1), "se": scale * data.std(1, ddof=1) / data.shape[1] ** 0.5}
def student(data): return {**normal(data), "df": data.shape[1] - 1}
def twin(data): return student(data)
def shrunk(data): return {**student(data), "estimate": 0.7 * data.mean(1) + 0.05}
def median(data): return {"estimate": np.median(data, 1)}
def holes(data): return {**student(data), "se": np.where(data[:, 0] > 1, np.nan, 0.4)}
def fails(data): return {"estimate": np.where(data[:, 1] > data[:, 0] + 1, np.nan, data.mean(1))}
def wild(data): return {"estimate": data[:, 0] / (data[:, 1] - data[:, 2])}
def endless(data):
    reach = np.where(data[:, 0] > 1, np.inf, 0.7)
    return {"lower": data.mean(1) - 0.7, "upper": data.mean(1) + reach}
def test(data, scale=1):
    from scipy.special import stdtr
    fit = normal(data, scale)
    return {"p": 2 * stdtr(data.shape[1] - 1, -abs(fit["estimate"] / fit["se"]))}
def extra(data): return {"range": np.ptp(data, axis=1)}
"""


SCENARIO_CODE = """
import numpy as np
def generate(rng, size, n, tail): return rng.standard_t(tail, size=(size, n))
def truth(): return {"a": 0, "b": 0}
def _fit(data, shift=0, scale=1):
    estimate, se = data.mean(1), data.std(1, ddof=1) / data.shape[1] ** 0.5
    fit = {"estimate": estimate, "se": se, "df": data.shape[1] - 1}
    return {"a": fit, "b": {**fit, "estimate": estimate + shift, "se": scale * se}}
def plain(data): return _fit(data)
def shifted(data, shift): return _fit(data, shift)
def narrow(data, n): return _fit(data, scale=1 if n > 5 else 0.5)
def fails(data, n): return _fit(data, np.where(data[:, 0] > n / 8, np.nan, 0))
"""


class SettingsSampler(random.Random):
    def sample_levels(self, *levels, max_count=4):
        """Return a random non-empty subset of `levels`, in their order."""
        count = self.choice([1, 1, 2, 3, max_count])
        indices = self.sample(range(len(levels)), min(count, len(levels)))
        return [levels[i] for i in sorted(indices)]

    def sample_methods(self, **candidates):
        return {name: candidates[name] for name in self.sample_levels(*candidates)}

    def sample_replications(self, max_count):
        return self.choice([3, 12, max_count // 2, max_count, max_count, max_count])


def draw_estimators_settings(sampler, directory):
    corrections = {"correction": sampler.sample_levels("none", "jackknife")}
    return {
        "replications": sampler.sample_replications(3000),
        "m": sampler.sample_levels(3, 5, 12, 40, 200),
        "distribution": sampler.sample_levels(
            "normal", "exponential", "cauchy", {"name": "bernoulli", "p": 0.05},
            {"name": "student_t", "df": 3}, {"name": "lognormal", "sigma": 1.5}, max_count=2,
        ),
        "methods": sampler.sample_methods(
            mean={}, median={}, var_mle=corrections, var_unbiased={}, var_min_mse={}, sd=corrections
        ),
    }  # fmt: skip


def draw_textbook_settings(sampler, directory):
    """Draw estimators with intervals, priors and formulas."""
    distribution, methods = sampler.choice([
        ({"name": "bernoulli", "p": sampler.sample_levels(0.05, 0.5)}, {
            "mean": {"interval": sampler.sample_levels("wald", "wilson", "exact")},
            "map": {"prior": {"name": "beta", "a": 2, "b": 2}},
            "posterior_mean": {"prior": {"name": "beta", "a": 1, "b": 4}},
        }),
        (sampler.sample_levels("normal", "exponential"), {
            "mean": {"interval": sampler.sample_levels("wald", "t")},
            "sd": {"interval": "chi_square"},
            "median": {"interval": "bootstrap", "draws": 39},
        }),
        ({"name": "uniform", "low": 0, "high": sampler.sample_levels(1, 250)}, {
            "max": {},
            "corrected": {"formula": "max * (1 + 1/m)", "target": "max"},
            "doubled": {"formula": "2 * mean", "target": "max"},
        }),
    ])  # fmt: skip
    return {
        "kind": "estimators",
        "replications": 600,
        "m": sampler.sample_levels(4, 10, 40),
        "distribution": distribution,
        "methods": {**dict([*methods.items()][:1]), **sampler.sample_methods(**methods)},
    }


def draw_bias_variance_settings(sampler, directory):
    return {
        "replications": sampler.sample_replications(200),
        "function": sampler.choice(["sin(2 * pi * x)", "x / 50", "abs(x)"]),
        "design": sampler.sample_levels("fixed", "random"),
        "n": sampler.sample_levels(14, 30, 90),
        "test_points": 30,
        "methods": sampler.sample_methods(
            polynomial={"degree": sampler.sample_levels(0, 1, 3, 5, 9, max_count=5)},
            knn={"k": sampler.sample_levels(1, 3, 9)},
        ),
    }


def draw_classification_settings(sampler, directory):
    return {
        "kind": "bias_variance",
        "model": "logistic",
        "replications": sampler.sample_replications(200),
        "function": sampler.choice(["3 * sin(pi * x)", "2 * x1 + x1 * x2", "linear"]),
        "n": sampler.sample_levels(20, 60),
        "test_points": 32,
        "methods": sampler.sample_methods(
            knn={"k": [1, 5, 19]}, ridge={"lambda": sampler.sample_levels(0.01, 1)}, mle={}
        ),
    }


def draw_snr_settings(sampler, directory):
    return {
        **sampler.choice([
            {"kind": "bias_variance", "function": "linear", "coefficients": [1, 2]},
            {"kind": "cross_validation", "folds": 3},
            {"kind": "priors"},
        ]),
        "replications": sampler.sample_replications(80),
        "n": 30,
        "p": 6,
        "predictors": sampler.choice(["gaussian", "uniform"]),
        "snr": sampler.sample_levels(0.3, 1, 6),
        "methods": sampler.sample_methods(ols={}, lasso={"lambda": [0.01, 0.1, 1]}),
    }  # fmt: skip


def draw_solvers_settings(sampler, directory):
    matrix = sampler.choice(
        [
            {"condition": sampler.sample_levels(10, 1e3, 1e6, 1e9, 1e13), "p": 4},
            {"matrix": "hilbert"},
        ]
    )
    return {
        "replications": sampler.sample_replications(20),
        "n": 14,
        "p": sampler.sample_levels(3, 7, 12),
        **matrix,
        "precision": sampler.sample_levels("float64", "float32"),
        "lambda": sampler.choice([0, 0, [0, 1e-3]]),
        "methods": sampler.sample_methods(
            cholesky={}, qr={}, svd={"rcond": sampler.sample_levels(0, 1e-4)}, inverse={}
        ),
    }


def draw_iterative_solvers_settings(sampler, directory):
    return {
        "kind": "solvers",
        "replications": 11,
        "n": 12,
        "p": 3,
        "condition": sampler.choice([[10, 30, 100], [10, 1e3, 1e5, 1e9]]),
        "methods": {
            sampler.choice(["classical_gram_schmidt", "modified_gram_schmidt"]): {},
            **sampler.sample_methods(
                conjugate_gradient={}, gradient_descent={"max_iterations": 3000}, refined={}
            ),
        },
    }


def _sample_penalised_methods(sampler, unpenalised_method, *extra_levels):
    return sampler.sample_methods(
        **{unpenalised_method: {}},
        ridge={"lambda": sampler.sample_levels(*extra_levels, 0.003, 0.03, 0.3, 3, max_count=5)},
        lasso={"lambda": sampler.sample_levels(*extra_levels, 0.01, 0.1, 1)},
    )


def draw_cross_validation_settings(sampler, directory):
    return {
        "replications": sampler.sample_replications(100),
        "n": sampler.sample_levels(12, 40),
        "p": sampler.choice([3, 8]),
        "coefficients": sampler.choice([[0], [2, -1]]),
        "folds": sampler.sample_levels(2, 4, "loo"),
        "criteria": sampler.choice([[], ["aic", "holdout"]]),
        "noise": sampler.choice(["normal", "normal", {"name": "student_t", "df": 3}]),
        "methods": _sample_penalised_methods(sampler, "ols"),
    }


def draw_priors_settings(sampler, directory):
    return {
        "replications": sampler.sample_replications(300),
        "n": sampler.sample_levels(6, 20),
        "p": 5,
        "prior": sampler.sample_levels("gaussian", "laplace"),
        "methods": _sample_penalised_methods(sampler, "ols", "map"),
    }


def draw_logistic_settings(sampler, directory):
    return {
        "replications": sampler.sample_replications(200),
        "n": sampler.sample_levels(5, 15, 60),
        "p": sampler.sample_levels(2, 3),
        "coefficients": sampler.choice([[0], [2, -1]]),
        "prior": "gaussian",
        "methods": _sample_penalised_methods(sampler, sampler.choice(["mle", "firth"]), "map"),
    }


def draw_custom_settings(sampler, directory):
    (directory / "study.py").write_text(CODE)
    scales = {"scale": sampler.sample_levels(0.7, 1, 1.4)}
    unparameterised = (
        "student",
        "twin",
        "shrunk",
        "median",
        "holes",
        "fails",
        "wild",
        "endless",
        "extra",
    )
    methods = sampler.sample_methods(
        normal=scales, test=scales, **{name: {} for name in unparameterised}
    )
    factors = {
        "n": sampler.sample_levels(4, 8, 30),
        "shift": sampler.sample_levels(0, 0.5, 1),
        "skew": sampler.sample_levels(0, 1),
    }
    unswept = [name for name in methods if not methods[name]]
    reference_settings = {"reference": unswept[0]} if unswept and sampler.random() < 0.5 else {}
    settings = {
        "replications": sampler.sample_replications(1000),
        "batch": True,
        "factors": factors,
    }
    return {**settings, "methods": methods, **reference_settings}


def draw_estimates_settings(sampler, directory):
    rng, count = np.random.default_rng(sampler.randrange(99)), sampler.sample_replications(400)
    frames = [
        pd.DataFrame({"n": n, "method": method, "term": term, "truth": scale, "id": range(count)})
        .assign(
            estimate=scale * (1 + sampler.choice([0, 0, 0.3]) + rng.normal(size=count) / n**0.5)
        )
        .assign(
            se=np.where(rng.random(count) < sampler.choice([0, 0, 0.2]), np.nan, scale / n**0.5)
        )
        for terms, methods in [
            (sampler.sample_levels(("a", 1), ("b", 1e4)), sampler.sample_levels("x", "y", "z"))
        ]
        for n in sampler.sample_levels(10, 40, 160)
        for method in methods
        for term, scale in terms
    ]
    pd.concat(frames).to_csv(directory / "results.csv", index=False)
    columns = {"estimate": "estimate", "se": "se", "method": "method", "estimand": "term"}
    settings = {"data": {"file": "results.csv"}, "factors": ["n"], "truth": "truth"}
    return {**settings, "columns": {**columns, "replication": "id"}}


def draw_on_table_settings(sampler, directory):
    rng, n = np.random.default_rng(sampler.randrange(99)), sampler.choice([14, 40, 150])
    x = rng.normal(size=(n, 3)) * [1, 20, 1] + [0, sampler.choice([0, 2000]), 0]
    signal = sampler.choice([0, 1, 30]) * x[:, 0] + rng.normal(size=n)
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "c": x[:, 2] > 0})
    kind = sampler.choice(["solvers", "cross_validation", "logistic"])
    table.assign(y=signal > 0 if kind == "logistic" else signal).to_csv(
        directory / "t.csv", index=False
    )
    data = {"file": "t.csv", "response": "y", "degree": sampler.sample_levels(1, 2, 3)}
    if kind == "solvers":
        return {
            "kind": kind,
            "data": data,
            "methods": sampler.sample_levels("inverse", "qr", "refined"),
        }
    data |= {"test_fraction": sampler.choice([0, 0.3])}
    methods = _sample_penalised_methods(sampler, "mle" if kind == "logistic" else "ols")
    return {"kind": kind, "data": data, "methods": methods}


def draw_solve_settings(sampler, directory):
    settings = {"replications": sampler.choice([400, 2000])}
    if sampler.random() < 0.5:
        goal = {"for": "m", "measure": "mse", "target": sampler.choice([1e-4, 0.03, 0.1])}
        return {
            **settings, "kind": "estimators", "methods": sampler.sample_levels("mean", "median"),
            "distribution": {"name": "normal", "sd": sampler.sample_levels(1, 2)},
            "solve": {**goal, "between": [3, 300]},
        }  # fmt: skip
    (directory / "study.py").write_text(CODE)
    return {
        **settings, "kind": "custom", "batch": True, "null_value": 0,
        "methods": sampler.choice([["normal"], ["student", "holes"]]),
        "factors": {"shift": sampler.choice([0.5, [0, 1], [0.05, 0.5]])},
        "solve": {"for": "n", "between": [4, 100], "measure": "rejection_rate", "target": 0.8},
    }  # fmt: skip


def draw_scenarios_settings(sampler, directory):
    """Draw named scenarios with two estimands, and exclude one scenario for one method."""
    (directory / "study.py").write_text(SCENARIO_CODE)
    scenarios = [
        {"scenario": name, "shift": sampler.choice([0, 0.3, 5]), "tail": sampler.choice([1, 30])}
        for name in ("easy", "middle", "hard")
    ]
    methods = ["shifted", *sampler.sample_levels("plain", "narrow", "fails")]
    return {
        "kind": "custom",
        "batch": True,
        "replications": sampler.choice([60, 400]),
        "scenarios": scenarios,
        "factors": {"n": [5, 20]},
        "methods": methods,
        "exclude": [{"method": sampler.choice(methods), "scenario": "middle", "n": 5}],
    }


SETTINGS_GENERATORS = (
    draw_estimators_settings, draw_bias_variance_settings, draw_solvers_settings,
    draw_cross_validation_settings, draw_priors_settings, draw_logistic_settings,
    draw_custom_settings, draw_scenarios_settings, draw_estimates_settings,
    draw_on_table_settings, draw_solve_settings, draw_classification_settings, draw_snr_settings,
    draw_textbook_settings, draw_iterative_solvers_settings,
)  # fmt: skip


def run_labelled_study(study, settings):
    """Run a study whose methods are labelled in upper case, as the audit requires."""
    results = study(settings)
    labels = {name: name.upper() for name in results.table["method"].unique()}
    labels |= results.display_labels.user_labels
    return replace(results, display_labels=replace(results.display_labels, user_labels=labels))


def create_audit(results):
    report = StudyReport("study", results.cells[0].settings["kind"], None, None, "", results)
    kind_package = registry.get_kind_package(registry.find_study_model(report.kind))
    section = registry.import_kind_module(kind_package, "report").build_section(results)
    answers = [f.text for f in section.findings if f.is_headline and f.role == "answer"]
    assert section.headline and len(answers) <= 2 and len(" ".join(answers).split()) <= 50
    sentences = SentenceList(report)
    for paragraph in (section.findings, *dict(section.setup).values()):
        sentences.render_paragraph(paragraph)
    files = {f"study{suffix}": export_csv(frame) for suffix, frame in report.csv_tables.items()}
    return FindingsAudit(json.loads(json.dumps(sentences.entries)), files)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("draw_settings", SETTINGS_GENERATORS)
def test_csv_files_support_every_sentence(study, tmp_path, draw_settings, seed):
    kind = draw_settings.__name__.removeprefix("draw_").removesuffix("_settings")
    settings = draw_settings(SettingsSampler(f"{kind} {seed}"), tmp_path)
    create_audit(run_labelled_study(study, {"kind": kind, **settings})).run()


@pytest.mark.parametrize("is_simulated", [True, False])
def test_csv_files_support_sentences_on_two_tuned_settings(study, tmp_path, is_simulated):
    """One method tunes `gamma`, and another only sweeps it."""
    lambdas = [0.01, 0.1, 0.3, 1]
    methods = {
        "relaxed_lasso": {"lambda": lambdas, "gamma": [0, 1], "tune": ["lambda", "gamma"]},
        "mcp": {"lambda": lambdas, "gamma": [2, 8]},
        "best_subset": {},
    }
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 4)), columns=[*"abcy"])
    frame.assign(y=frame.sum(axis=1)).to_csv(tmp_path / "table.csv", index=False)
    data_settings = {"data": {"file": "table.csv", "response": "y"}}
    if is_simulated:
        data_settings = {"p": 3, "noise_sd": [0.5, 3], "replications": 60}
    settings = {"kind": "cross_validation", "methods": methods, **data_settings}
    audit = create_audit(run_labelled_study(study, settings))
    audit.run()
    text = " ".join(entry["text"] for entry in audit.entries)
    assert "MCP (γ = 8)" in text and "picks size = 3" in text
    assert "picks γ = " in text if is_simulated else "with γ = " in text
    assert "size = 3, so try larger" not in text


FAULT_CODE = """
import numpy as np
def generate(rng, size, n, sd): return rng.normal(size=(size, n)) * sd
def truth(): return 0
def narrow(data, n, sd): return {"estimate": data.mean(1), "se": sd / n**0.5 / (1 + (n + sd > 6))}
def biased(data, n, sd):
    is_extreme = (np.arange(len(data)) == 7) & (n == 9) & (sd == 2)
    return data.mean(1) + (20 if n == 9 and sd == 2 else 1) + 1e6 * is_extreme
def rare(data, n): return np.where(data[:, 0] > 3, np.nan, data.mean(1))
def often(data, n): return np.where(data[:, 0] > 0, np.nan, data.mean(1))
"""
FAULT_STUDIES = {
    "custom": {
        "kind": "custom",
        "batch": True,
        "replications": 400,
        "factors": {"n": [4, 5, 9], "sd": [1, 2]},
        "exclude": [{"method": "narrow", "n": 4, "sd": 1}],
    },
    "estimators": {
        "kind": "estimators",
        "distribution": ["normal", "cauchy"],
        "m": [5, 20, 80],
        "methods": ["mean"],
    },
}


def omit_unstable_worst(monkeypatch):
    monkeypatch.setattr(departures, "_select_robust_rows", lambda c, side: c.scope.rows[:0])


def omit_restriction(monkeypatch):
    monkeypatch.setattr(ScopeText, "restriction", "")


def count_excluded_scenarios(monkeypatch):
    compute_groups = ScopeText._groups.func

    def count_all_groups(text):
        count, _, all_groups = compute_groups(text)
        return count, all_groups, all_groups

    monkeypatch.setattr(ScopeText, "_groups", property(count_all_groups))


def shorten_location(monkeypatch):
    describe_row = design_text.describe_row
    monkeypatch.setattr(design_text, "describe_row", lambda r, row, c: describe_row(r, row, c[:1]))


def omit_exclusions(monkeypatch):
    monkeypatch.setattr(ScopeText, "iter_exclusions", lambda text: iter(()))


def merge_failing_methods(monkeypatch):
    split_by = Scope.split_by

    def keep_failures_merged(scope, *arguments):
        return [scope] if scope.measure == "failure_rate" else split_by(scope, *arguments)

    monkeypatch.setattr(Scope, "split_by", keep_failures_merged)


@pytest.fixture(scope="module")
def fault_results(tmp_path_factory):
    """The results of `FAULT_STUDIES`, which pass the audit."""
    directory = tmp_path_factory.mktemp("faults")
    (directory / "study.py").write_text(FAULT_CODE)
    study = partial(run_study, directory=directory)
    results = {name: run_labelled_study(study, value) for name, value in FAULT_STUDIES.items()}
    for study_results in results.values():
        create_audit(study_results).run()
    return results


@pytest.mark.parametrize(
    ("introduce_fault", "name", "message"),
    [
        (omit_unstable_worst, "custom", "is worse"),
        (omit_restriction, "estimators", "the text describes"),
        (count_excluded_scenarios, "custom", "of 5 groups"),
        (shorten_location, "custom", r"describes \d rows"),
        (omit_exclusions, "custom", "largest MCSE"),
        (merge_failing_methods, "custom", "several methods are merged"),
    ],
)
def test_audit_detects_fault(fault_results, monkeypatch, introduce_fault, name, message):
    introduce_fault(monkeypatch)
    with pytest.raises(AssertionError, match=message):
        create_audit(fault_results[name]).run()
