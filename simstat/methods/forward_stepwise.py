"""Forward stepwise selection adds one predictor at a time: the one that lowers the RSS most."""

from simstat.core.cell import Array
from simstat.methods.base.sparse import SubsetRegression


class ForwardStepwise(SubsetRegression):
    """Least squares on `size` predictors, each the best addition to those before it."""

    title = "forward stepwise selection"
    description = "least squares on predictors added one at a time, each to lower the RSS most"

    def select_columns(self, rows: Array, sizes: Array) -> Array:
        from simstat.numerics.subsets.least_squares import select_forward

        return select_forward(rows, sizes)
