"""Logistic maximum likelihood: the penalised objective at λ = 0."""

from simstat.methods.base.penalties import PenalisedRegression
from simstat.schema.study import Settings


class Mle(PenalisedRegression):
    """Logistic maximum likelihood. It fails under separation."""

    title = "maximum likelihood"
    description = "maximum likelihood, which does not exist where the classes are separated"
    tuning = None
    Keys = Settings
    models = ("logistic",)
    sort_order = 5
