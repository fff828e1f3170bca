"""Default labels shared by the built-in kinds, in the format of a config's `labels`.

A kind's `report/labels.py` adds its own. They do not apply to user-defined factors and
methods.
"""

from simstat.schema.presentation import Labels

_DISTRIBUTION_LABELS = {
    **{name.lower(): name for name in ("Bernoulli", "Cauchy", "Gaussian", "Laplace", "Poisson")},
    "student_t": "Student t",
}
SETTING_LABELS: Labels = {
    "basis": {"gaussian": "Gaussian", "legendre": "Legendre"},
    "centres": "Centres",
    "components": "Components",
    "correlation": "Correlation of the predictors",
    "degree": "Degree",
    "features": "Features",
    "folds": "Folds",
    "iterations": "Steps of gradient descent",
    "k": "Neighbours k",
    "knots": "Knots",
    "m": "Sample size m",
    "n": "Sample size n",
    "p": "Predictors p",
    "snr": "Signal-to-noise ratio",
    "predictors": _DISTRIBUTION_LABELS,
    "size": "Subset size",
    "distribution": _DISTRIBUTION_LABELS,
    "noise": _DISTRIBUTION_LABELS,
    "prior": _DISTRIBUTION_LABELS,
    "precision": {"float32": "single", "float64": "double"},
}
