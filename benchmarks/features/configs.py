"""The benchmarked features. Each builds a config for a size, and may write input files."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import rdata


class Feature(NamedTuple):
    label: str
    size_unit: str
    small_size: int
    large_size: int
    build_config: Callable[[int, Path], dict]


FEATURES: dict[str, Feature] = {}
SINE_SETTINGS = {"function": "sin(2 * pi * x)", "x_range": [0, 1], "n": 60, "noise_sd": 0.3}
TREE = {"model": "sklearn.tree.DecisionTreeRegressor", "max_depth": [1, 2, 4, 8]}
CUSTOM_STUDY = {"kind": "custom", "code": "mine.py", "factors": {"n": 30, "effect": 0.3}}


def register_feature(label: str, small_size: int, large_size: int, size_unit: str = "replications"):
    """Return a decorator that adds a config builder to `FEATURES`."""

    def register_builder(build_config):
        FEATURES[build_config.__name__.removeprefix("configure_")] = Feature(
            label, size_unit, small_size, large_size, build_config
        )
        return build_config

    return register_builder


def build_single_study_config(replications: int, **study) -> dict:
    return {"studies": {"study": study | {"replications": replications}}}


@register_feature("a custom study with a timeout", 200, 100_000)
def configure_custom(size, _):
    return build_single_study_config(
        size, **CUSTOM_STUDY, methods=["t_test", "known_sd"], reference="t_test", timeout=5
    )


@register_feature("a method in R", 200, 20_000)
def configure_r_method(size, _):
    return build_single_study_config(size, **CUSTOM_STUDY, methods={"in_r": {"code": "mine.R"}})


@register_feature("a measure of your own", 200, 50_000)
def configure_user_measure(size, _):
    return build_single_study_config(
        size, **CUSTOM_STUDY, methods=["t_test", "known_sd"], measures={"typical_error": {}}
    )


@register_feature("`solve`, 4,000 replications an answer", 1, 20, "answers")
def configure_solve(size, _):
    goal = {"for": "n", "between": [5, 300], "measure": "rejection_rate", "target": 0.8}
    factors = {"effect": np.linspace(0.3, 0.8, size).round(3).tolist()}
    return build_single_study_config(
        4000, **CUSTOM_STUDY | {"factors": factors}, methods=["t_test"], solve=goal
    )


@register_feature("your own estimator, with a jackknife", 200, 25_000)
def configure_jackknife(size, _):
    method = {"code": "mine.py", "target": 0.5, "correction": ["none", "jackknife"]}
    gamma = {"name": "gamma", "a": 4}
    return build_single_study_config(
        size, kind="estimators", distribution=gamma, m=20, methods={"variation": method}
    )


@register_feature("a distribution of SciPy's", 2000, 10_000_000)
def configure_scipy_distribution(size, _):
    weibull = {"name": "weibull_min", "c": 1.5}
    return build_single_study_config(
        size, kind="estimators", distribution=weibull, m=20, methods=["mean", "var_mle"]
    )


@register_feature("a scikit-learn tree in `bias_variance`", 50, 4000)
def configure_tree(size, _):
    return build_single_study_config(
        size, kind="bias_variance", **SINE_SETTINGS, design="random", methods={"tree": TREE}
    )


@register_feature("a scikit-learn tree in `cross_validation`", 20, 600)
def configure_tuned_tree(size, _):
    methods = {"tree": TREE | {"tune": "max_depth"}}
    return build_single_study_config(
        size, kind="cross_validation", **SINE_SETTINGS, folds=5, methods=methods
    )


@register_feature("a degree chosen by five criteria, under t noise", 100, 30_000)
def configure_degree(size, _):
    return build_single_study_config(
        size, kind="cross_validation", **SINE_SETTINGS, folds=5,
        noise={"name": "student_t", "df": 5},
        criteria=["aic", "bic", "gcv", "holdout"],
        methods={"polynomial": {"degree": {"from": 0, "to": 9}}},
    )  # fmt: skip


@register_feature("principal components regression, 100 × 30", 50, 3000)
def configure_components(size, _):
    methods = {"pcr": {"components": {"from": 1, "to": 30}}}
    return build_single_study_config(
        size, kind="cross_validation", n=100, p=30, folds=10, methods=methods
    )


@register_feature("ridge on a Vandermonde matrix, four solvers", 50, 30_000)
def configure_vandermonde(size, _):
    settings = {"matrix": "vandermonde", "n": 30, "p": 10, "lambda": 1e-3}
    return build_single_study_config(
        size, kind="solvers", **settings, methods=["inverse", "cholesky", "qr", "svd"]
    )


@register_feature("a logistic prior, 100 × 3", 200, 200_000)
def configure_logistic_prior(size, _):
    prior, methods = {"name": "gaussian", "tau": 1}, {"mle": {}, "ridge": {"lambda": "map"}}
    return build_single_study_config(
        size, kind="logistic", n=100, p=3, prior=prior, methods=methods
    )


@register_feature("findings and effects over three factors", 8, 1000, "cells")
def configure_design(size, _):
    level_count = round(size ** (1 / 3))
    normal = {"mean": list(range(level_count)), "sd": list(range(1, level_count + 1))}
    return build_single_study_config(
        1000, kind="estimators", distribution=normal, m=list(range(5, 5 + level_count))
    )


@register_feature("an author's text, figure and table in three formats", 1, 20, "studies")
def configure_authored(size, _):
    report = [
        {"text": 'The bias is $b = $ {{ value("bias", m=5, method="var_mle") }}.'},
        {"figure": {"name": "error", "measure": "mse", "x": "m", "series": "method"}},
        {"table": {"name": "short", "measures": ["bias"], "rows": ["m"], "columns": ["method"]}},
    ]
    study = {"kind": "estimators", "replications": 1000, "report": report}
    studies = {f"study_{k}": study | {"m": [5, 10, 20 + k]} for k in range(size)}
    return {"table_formats": ["tex", "docx", "md"], "studies": studies}


def _write_estimates_study(
    row_count: int, path: Path, write_frame: Callable[[pd.DataFrame, Path], None]
) -> dict:
    rng, indices = np.random.default_rng(row_count), np.arange(row_count)
    columns = {"rep": indices // 4, "n": 50 + indices % 2 * 50, "method": indices // 2 % 2}
    frame = pd.DataFrame(
        columns | {"b": rng.normal(size=row_count), "se": rng.gamma(20, 0.05, row_count)}
    )
    write_frame(
        frame.assign(method=pd.Categorical.from_codes(frame["method"], ["old", "new"])), path
    )
    study = {
        "kind": "estimates", "data": {"file": path.name}, "factors": ["n"], "truth": 0,
        "columns": {"estimate": "b", "replication": "rep"}, "reference": "old",
    }  # fmt: skip
    return {"studies": {"study": study}}


@register_feature("estimates from a Stata file", 2000, 2_000_000, "rows")
def configure_stata(size, directory):
    return _write_estimates_study(
        size, directory / "saved.dta", lambda frame, path: frame.to_stata(path, write_index=False)
    )


@register_feature("estimates from an R file", 2000, 2_000_000, "rows")
def configure_rds(size, directory):
    return _write_estimates_study(
        size, directory / "saved.rds", lambda frame, path: rdata.write_rds(path, frame)
    )
