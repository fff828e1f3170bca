"""The train-test split and the design matrices of a user's table."""

from functools import cached_property

from simstat.core.cell import Cell
from simstat.data import table_source
from simstat.data.dataset import Dataset, Design
from simstat.methods.base.linear import LinearRegressionMethod
from simstat.methods.base.paths import FitPath


class TableDesigns:
    """The row indices of the training and test sets, and the design for each path."""

    def __init__(self, cell: Cell, data: Dataset, default_fraction: float = 0.0) -> None:
        self.data, self.has_intercept = data, cell.settings["intercept"]
        self.degree = cell.settings["data"]["degree"]
        test_fraction = table_source.get_test_fraction(cell, default_fraction)
        self.train_indices, test_indices = data.split_rows(
            table_source.create_test_rng(cell), test_fraction
        )
        self.test_indices = (
            test_indices[:0]
            if table_source.explain_missing_test_error(cell, default_fraction)
            else test_indices
        )

    @cached_property
    def centred_design(self) -> Design:
        return self.data.build_centred_design(self.degree, self.train_indices, self.has_intercept)

    @cached_property
    def stable_design(self) -> Design:
        has_powers = len(self.data.list_terms(self.degree)) > len(self.data.names)
        return (
            self.data.build_chebyshev_design(self.degree, self.has_intercept)
            if has_powers
            else self.centred_design
        )

    def select_design(self, path: FitPath) -> Design:
        """Return `stable_design` for an untuned equivariant fit, or else `centred_design`."""
        regression, p = path.regression, len(self.data.list_terms(self.degree))
        if isinstance(regression, LinearRegressionMethod) and not regression.tuning:
            return (
                self.stable_design
                if regression.is_equivariant(regression.level, p)
                else self.centred_design
            )
        return self.centred_design
