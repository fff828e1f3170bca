"""The lasso minimises loss + λ‖w‖₁."""

from simstat.methods.base.penalties import PenalisedRegression


class Lasso(PenalisedRegression):
    """The L1 penalty: the MAP under a Laplace prior."""

    title = "the lasso"
    description = "the lasso, with the penalty λ‖w‖₁"
    sort_order = 8

    @property
    def l1_ratio(self) -> float:
        return 1.0
