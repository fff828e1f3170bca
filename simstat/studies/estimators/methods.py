"""The estimators, with their targets and exact error distributions."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from simstat.core.cell import Array, Method
from simstat.populations.distributions import Distribution
from simstat.studies.estimators import conjugate_priors, error_distributions, formulas
from simstat.studies.estimators.error_distributions import ErrorDistribution
from simstat.studies.estimators.samples import Samples


class Estimand(NamedTuple):
    """A population quantity that estimators target."""

    category: str  # only estimators with equal category and value are ranked together
    evaluate: Callable[[Distribution], float]  # returns NaN if it is undefined for the distribution
    name: str = ""  # empty for a number


def _mask_infinite(value: float) -> float:
    return value if math.isfinite(value) else math.nan


TARGETS = {
    estimand.name: estimand
    for estimand in (
        Estimand("centre", lambda d: d.mean, "mean"),
        Estimand("centre", lambda d: d.median, "median"),
        Estimand("variance", lambda d: d.variance, "variance"),
        Estimand("sd", lambda d: math.sqrt(d.variance), "sd"),
        Estimand("lower end", lambda d: _mask_infinite(d.support_min), "min"),
        Estimand("upper end", lambda d: _mask_infinite(d.support_max), "max"),
        Estimand("rate", lambda d: 1 / d.mean if d.mean else math.nan, "rate"),
    )
}


@dataclass(frozen=True)
class Estimator:
    """An estimator, its target and its exact error distribution under each correction."""

    description: str
    latex: str  # empty for a user's function or formula
    estimate: Callable[[Samples], Array] | None  # None if user-defined: one call per sample
    target: Estimand
    # Takes m.
    derive_error: Callable[[Distribution, int], ErrorDistribution] = (
        error_distributions.create_unknown_error
    )
    # If None, the bias is computed from `derive_error`.
    derive_jackknife_error: Callable[[Distribution, int], ErrorDistribution] | None = None
    # Also takes the resample count.
    derive_bootstrap_error: Callable[[Distribution, int, int], ErrorDistribution] | None = None
    min_sample_size: int = 1
    supports_distribution: Callable[[Distribution], bool] = lambda distribution: True
    requirement: str = ""  # describes `supports_distribution` in error messages
    interval_names: tuple[str, ...] = ("bootstrap",)


def _create_variance_estimator(
    description: str, divisor_latex: str, divisor_offset: int
) -> Estimator:
    """Return the estimator Σ(x − x̄)²/(m + `divisor_offset`).

    Its jackknife is a multiple of s², since the mean of the leave-one-out s² is s².
    """

    def compute_scale(m: int) -> float:
        return (m - 1) / (m + divisor_offset)

    return Estimator(
        description,
        rf"\frac{{1}}{{{divisor_latex}}} \sum_i (x_i - \bar x)^2",
        lambda samples: samples.sum_of_squares / (samples.m + divisor_offset),
        TARGETS["variance"],
        lambda d, m: error_distributions.derive_scaled_variance_error(d, m, compute_scale(m)),
        lambda d, m: error_distributions.derive_scaled_variance_error(
            d, m, m * compute_scale(m) - (m - 1) * compute_scale(m - 1)
        ),
        lambda d, m, resample_count: ErrorDistribution(
            (compute_scale(m) * (m + 1) / m - 1) * d.variance, moment_limit=d.tail_index / 2
        ),
        min_sample_size=2,
        interval_names=("chi_square", "bootstrap"),
    )


ESTIMATORS = {
    "mean": Estimator(
        "the sample mean",
        r"\bar x = \frac{1}{m} \sum_i x_i",
        lambda s: s.mean,
        TARGETS["mean"],
        error_distributions.derive_mean_error,
        error_distributions.derive_mean_error,
        error_distributions.derive_bootstrap_mean_error,
        interval_names=("wald", "wilson", "exact", "t", "bootstrap"),
    ),
    "median": Estimator(
        "the sample median",
        r"\operatorname{median}_i \, x_i",
        lambda s: s.median,
        TARGETS["median"],
        error_distributions.derive_median_error,
        derive_bootstrap_error=error_distributions.derive_bootstrap_median_error,
    ),
    "var_mle": _create_variance_estimator("the 1/m variance", "m", 0),
    "var_unbiased": _create_variance_estimator("the 1/(m − 1) variance", "m - 1", -1),
    "var_min_mse": _create_variance_estimator("the 1/(m + 1) variance", "m + 1", 1),
    "sd": Estimator(
        "the sample standard deviation",
        r"\sqrt{\frac{1}{m - 1} \sum_i (x_i - \bar x)^2}",
        lambda s: np.sqrt(s.sum_of_squares / (s.m - 1)),
        TARGETS["sd"],
        error_distributions.derive_sd_error,
        min_sample_size=2,
        interval_names=("chi_square", "bootstrap"),
    ),
    "max": Estimator(
        "the sample maximum, for the upper end",
        r"\max_i x_i",
        lambda s: s.maximum,
        TARGETS["max"],
        error_distributions.derive_max_error,
        derive_bootstrap_error=error_distributions.derive_bootstrap_max_error,
        supports_distribution=lambda d: d.support_max < math.inf,
        requirement="a distribution with an upper end, such as uniform",
    ),
    "rate": Estimator(
        "one over the sample mean, for the rate",
        r"1 / \bar x",
        lambda s: 1 / s.mean,
        TARGETS["rate"],
        error_distributions.derive_rate_error,
        supports_distribution=lambda d: d.support_min >= 0 and not d.is_discrete,
        requirement="a distribution of positive values, such as exponential",
    ),
}


BAYES_DESCRIPTIONS = {
    "map": "the MAP estimate, which is the mode of the posterior",
    "posterior_mean": "the posterior mean",
}
# The estimator that equals each statistic of `formulas.AffineForm`.
_ESTIMATORS_BY_STATISTIC = ESTIMATORS | {
    "var": ESTIMATORS["var_unbiased"],
    "min": Estimator(
        "the sample minimum",
        "",
        lambda s: s.minimum,
        TARGETS["min"],
        error_distributions.derive_min_error,
        supports_distribution=lambda d: d.support_min > -math.inf,
        requirement="a distribution with a lower end, such as uniform",
    ),
}


def resolve_estimator(method: Method, data_variance: float = math.nan) -> Estimator:
    """Return the `Estimator` of `method`.

    Only the estimate under a normal prior uses `data_variance`, which it treats as known.
    """
    settings = method.settings
    if "code" in settings:
        return Estimator(method.name, "", None, _resolve_target(settings["target"]))
    if "formula" in settings:
        return _create_formula_estimator(method)
    if "prior" in settings:
        return _create_bayes_estimator(method, data_variance)
    return ESTIMATORS[method.name]


def get_interval_name(method: Method) -> str | None:
    """Return the confidence interval of `method`. For user code, `interval` is an argument."""
    return None if "code" in method.settings else method.settings.get("interval")


def _resolve_target(target: str | float) -> Estimand:
    return TARGETS[target] if isinstance(target, str) else Estimand("value", lambda d: target)


def _create_bayes_estimator(method: Method, data_variance: float) -> Estimator:
    family_name, prior = method.settings["prior_family"], method.settings["prior_parameters"]
    family, is_mode = conjugate_priors.PRIOR_FAMILIES[family_name], method.name == "map"
    return Estimator(
        BAYES_DESCRIPTIONS[method.name],
        family.mode_latex if is_mode else family.mean_latex,
        conjugate_priors.create_posterior_estimate(prior, is_mode, data_variance),
        TARGETS["mean"],
        partial(conjugate_priors.derive_posterior_error, prior=prior, is_mode=is_mode),
        supports_distribution=lambda d: d.name == family.distribution_name and d.frozen is None,
        requirement=f"a {family.distribution_name} distribution, to which its {family_name} "
        "prior is conjugate",
    )


def _create_formula_estimator(method: Method) -> Estimator:
    formula, target = method.settings["formula"], _resolve_target(method.settings["target"])

    def derive_error(d: Distribution, m: int) -> ErrorDistribution:
        form = formulas.find_affine_form(formula, m)
        if form is None or not _ESTIMATORS_BY_STATISTIC[form.statistic].supports_distribution(d):
            return ErrorDistribution()
        base = _ESTIMATORS_BY_STATISTIC[form.statistic]
        error, base_target = base.derive_error(d, m), base.target.evaluate(d)
        return error_distributions.derive_affine_error(
            error, base_target, form.slope, form.intercept, target.evaluate(d)
        )

    estimator = Estimator(
        method.name,
        "",
        partial(formulas.evaluate_formula, formula),
        target,
        derive_error,
        min_sample_size=2 if {"var", "sd"} & {*formulas.find_statistics(formula)} else 1,
    )
    if target.name not in ("min", "max"):
        return estimator
    extreme = _ESTIMATORS_BY_STATISTIC[target.name]
    return replace(
        estimator,
        supports_distribution=extreme.supports_distribution,
        requirement=extreme.requirement,
    )


def derive_error_distribution(method: Method, d: Distribution, m: int) -> ErrorDistribution:
    """Return the error distribution of `method`, including its bias correction."""
    estimator, correction = resolve_estimator(method), method.settings["correction"]
    uncorrected = estimator.derive_error(d, m)
    if correction == "bootstrap":
        derive_bootstrap_error = estimator.derive_bootstrap_error
        return (
            derive_bootstrap_error(d, m, method.settings["draws"])
            if derive_bootstrap_error
            else ErrorDistribution(moment_limit=uncorrected.moment_limit)
        )
    if correction == "jackknife" and estimator.derive_jackknife_error:
        return estimator.derive_jackknife_error(d, m)
    if correction == "jackknife":
        subsample_error = estimator.derive_error(d, m - 1)
        return ErrorDistribution(
            m * uncorrected.bias - (m - 1) * subsample_error.bias,
            moment_limit=subsample_error.moment_limit,
        )
    return uncorrected
