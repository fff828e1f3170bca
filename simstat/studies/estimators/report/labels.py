"""Display labels of this kind's methods, settings and levels."""

from simstat.studies.estimators.methods import ESTIMATORS
from simstat.study_results.default_labels import SETTING_LABELS

LABELS = {
    **SETTING_LABELS,
    "p": "Chance p",
    "method": {
        **{name: estimator.description.partition(",")[0] for name, estimator in ESTIMATORS.items()},
        "map": "the MAP estimate",
        "posterior_mean": "the posterior mean",
    },
    "interval": {
        "chi_square": "χ²",
        "exact": "Clopper–Pearson",
        "wald": "Wald",
        "wilson": "Wilson",
    },
}
