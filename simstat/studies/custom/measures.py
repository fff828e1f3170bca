"""The measures of `custom` and `estimates` studies. Any other key of a result is averaged."""

from dataclasses import replace

from simstat.inference import performance

_ESTIMATE = "a method that returns `estimate`"
_INTERVAL = "`lower` and `upper`, or `estimate` and `se`"
_NAMES_BY_REQUIREMENT = {
    _ESTIMATE: ("mean", "median_estimate", "variance", "empirical_se", "estimate_iqr"),
    f"a `truth`, and {_ESTIMATE}": ("bias", "median_error", "mse", "rmse", "median_absolute_error"),
    f"a `truth` other than 0, and {_ESTIMATE}": ("relative_bias", "median_relative_bias"),
    f"{_ESTIMATE} and `se`": ("model_se", "model_se_error", "median_se"),
    f"a `truth`, and a method that returns {_INTERVAL}": ("coverage",),
    f"a `truth`, and {_ESTIMATE} with `se` or with `lower` and `upper`": ("coverage_debiased",),
    f"a method that returns {_INTERVAL}": ("width", "median_width", "infinite_width_rate"),
    f"a method that returns `p`, or {_INTERVAL}": ("rejection_rate",),
    f"a `reference`, and {_ESTIMATE}": ("precision_gain",),
    f"several estimands with a `truth`, and {_ESTIMATE}": ("integrated_mse", "total_mse"),
    f"several estimands with a `truth`, and {_INTERVAL}": ("simultaneous_coverage",),
    f"several estimands with a known null hypothesis, and `p`, `reject`, {_INTERVAL}": (
        "fdr", "fwer", "average_power",
    ),
}  # fmt: skip
_DEFINITIONS = performance.MEASURES | performance.ACROSS_MEASURES
MEASURES = _DEFINITIONS | {
    name: replace(_DEFINITIONS[name], requirement=requirement)
    for requirement, names in _NAMES_BY_REQUIREMENT.items()
    for name in names
}
