"""The measures of a `cross_validation` study."""

from collections.abc import Iterator
from dataclasses import replace

from simstat.inference.measure import (
    Measure,
    build_catalogue,
    define_loss_measure,
    define_mean_measure,
    define_rate_measure,
)
from simstat.inference.statistics import POSITIVE_MEAN
from simstat.methods.base.registry import discover_methods
from simstat.populations.linear import RELATIVE_RISK
from simstat.populations.multivariate import SELECTION_MEASURES

# For each selection rule, the suffix of its measure labels.
RULE_PHRASES = {
    "min": "at the CV minimum",
    "1se": "by the one-SE rule",
    "aic": "by AIC",
    "bic": "by BIC",
    "gcv": "by GCV",
    "holdout": "by the hold-out",
}


def create_selected_level_measure(key: str, description: str, rule: str) -> Measure:
    """Create the measure for the mean level of the setting `key` that `rule` selects."""
    return define_mean_measure(
        f"{key}_{rule}", f"mean {description.removeprefix('the ')} chosen {RULE_PHRASES[rule]}"
    )


def get_regret_name(rule: str) -> str:
    return "regret" if rule == "min" else f"regret_{rule}"


def _iter_rule_measures(rule: str) -> Iterator[Measure]:
    method_classes = discover_methods().values()
    tunings = (t for c in method_classes for t in (c.tuning, *c.secondary_tunings) if t)
    for tuning in dict.fromkeys(tunings):
        yield replace(
            create_selected_level_measure(tuning.key, tuning.description, rule),
            statistic=POSITIVE_MEAN,
        )
    yield define_loss_measure(f"test_error_{rule}", f"test error {RULE_PHRASES[rule]}")
    yield define_loss_measure(
        get_regret_name(rule), "regret" if rule == "min" else f"regret {RULE_PHRASES[rule]}"
    )
    yield define_loss_measure(
        f"test_error_rate_{rule}", f"test error rate {RULE_PHRASES[rule]}", unit="share"
    )
    yield define_loss_measure(f"relative_risk_{rule}", f"relative risk {RULE_PHRASES[rule]}")
    for measure in SELECTION_MEASURES.values():
        yield replace(
            measure, name=f"{measure.name}_{rule}", label=f"{measure.label} {RULE_PHRASES[rule]}"
        )


MEASURES = build_catalogue(
    define_loss_measure("cv_error", "CV error"),
    define_mean_measure("cv_se", "CV SE", POSITIVE_MEAN),
    define_mean_measure("train_error", "training error", POSITIVE_MEAN),
    define_mean_measure("nonzero", "non-zero coefficients", POSITIVE_MEAN),
    define_loss_measure("test_error", "test error"),
    define_rate_measure("cv_coverage", "CV coverage", better="target", target=0.95),
    define_loss_measure("cv_error_rate", "CV error rate", unit="share"),
    define_loss_measure("test_error_rate", "test error rate", unit="share"),
    RELATIVE_RISK,
    *SELECTION_MEASURES.values(),
    define_mean_measure("aic", "AIC", better="lower"),
    define_mean_measure("bic", "BIC", better="lower"),
    define_loss_measure("gcv", "GCV"),
    define_loss_measure("holdout_error", "hold-out error"),
    *(measure for rule in RULE_PHRASES for measure in _iter_rule_measures(rule)),
)
