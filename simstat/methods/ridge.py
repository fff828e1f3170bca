"""Ridge minimises loss + λ‖w‖²/2."""

from simstat.methods.base.penalties import PenalisedRegression


class Ridge(PenalisedRegression):
    """The L2 penalty: the MAP under a Gaussian prior."""

    title = "ridge"
    description = "ridge regression, with the penalty λ‖w‖²/2"
    sort_order = 7
