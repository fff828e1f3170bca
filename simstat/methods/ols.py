"""Least squares: the penalised objective at λ = 0."""

from simstat.methods.base.penalties import PenalisedRegression
from simstat.schema.study import Settings


class Ols(PenalisedRegression):
    """Least squares, of least norm where it is not unique."""

    title = "least squares"
    description = "least squares, of least norm where it is not unique"
    tuning = None
    Keys = Settings
    models = ("linear",)
    sort_order = 4
