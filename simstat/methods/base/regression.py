"""The base class of regression methods, and the records of its interface.

Planning imports the methods, so they must import Numba lazily.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from simstat.core.cell import Array, Method
from simstat.methods.base.auto_grid import LambdaRange
from simstat.methods.base.theory import ExpectedErrors
from simstat.methods.base.tuning import Tuning, list_tuned_keys
from simstat.populations.population import Population
from simstat.schema.study import Settings

Levels = Sequence[Any]  # of the tuned setting
ValidationIssue = tuple[str | None, str]  # the method's config key, and the message

UNTUNED_LEVEL = 0.0  # the only level of a method without a tuned setting


@dataclass(frozen=True)
class FitTask:
    """The dimensions and options of a regression problem."""

    n: int  # rows in the smallest training set
    p: int
    is_univariate: bool = False  # a function of one x, mapped to [−1, 1]
    is_logistic: bool = False
    has_intercept: bool = False
    standardize: bool = False
    has_shared_design: bool = False  # all replications have the same inputs


class FitCost(NamedTuple):
    """Cost estimates for one path on one data set. They affect scheduling, never results."""

    seconds: float
    element_count: int  # peak number of array elements


@dataclass(frozen=True)
class Prediction:
    """The test-point predictions of one level of a method, fitted to R training sets."""

    values: Array  # (R, m) coordinates in the fitter's basis, or (R, T) values without one
    train_error: Array  # (R,)
    weights: Array | None = None  # (R, p), of a linear fit


class Fitter(NamedTuple):
    """A function that fits a path to many training sets, and the basis of its output."""

    # Maps inputs (R or 1, n, p) and responses (R, n) to one prediction per level.
    fit: Callable[[Array, Array], Iterator[Prediction]]
    basis: Array | None = None  # (T, m) orthonormal, spanning every fit


class Regression:
    """A regression method with its settings. Fits receive the tuned levels as `levels`."""

    title: str  # the name used in sentences
    description: str  # for the report's set-up section
    formula: ClassVar[tuple[str, str] | None] = None  # LaTeX and its explanation, for the report
    tuning: Tuning | None = None  # one path fits all its levels
    secondary_tunings: ClassVar[tuple[Tuning, ...]] = ()  # orders a setting that `tune` adds
    # In cross-validation, the type and field of the tuned setting, if it accepts `auto`.
    auto_field: ClassVar[tuple[Any, Any] | None] = None
    has_searched_df: ClassVar[bool] = False  # its df counts coefficients, and ignores their search
    Keys: ClassVar[type[Settings]] = Settings  # the model of its config keys
    models: ClassVar[tuple[str, ...]] = ("linear",)  # add "logistic" for binary responses
    failure_reason: ClassVar[str] = "the fit was not finite"  # reported for non-finite fits
    sort_order: ClassVar[int] = 100  # tables sort methods by this, and then by name

    def __init__(self, method: Method) -> None:
        self.method, self.settings = method, method.settings

    @property
    def level(self) -> Any:
        """The value of the tuned setting, or `UNTUNED_LEVEL`."""
        return self.settings[self.tuning.key] if self.tuning else UNTUNED_LEVEL

    @property
    def secondary_tuning(self) -> Tuning | None:
        """The second setting that `tune` names, which cross-validation chooses with the first."""
        tunings = {tuning.key: tuning for tuning in self.secondary_tunings}
        for key in list_tuned_keys(self.settings.get("tune")):
            if self.tuning and key != self.tuning.key:
                return tunings.get(key, Tuning(key, key, increases_flexibility=None))
        return None

    def build_auto_levels(self, task: FitTask, get_range: Callable[[], LambdaRange]) -> Levels:
        """Return the levels that `auto` stands for, if the method has an `auto_field`."""
        raise NotImplementedError

    @property
    def is_sparse(self) -> bool:
        """Whether the method sets coefficients to exactly 0."""
        return False

    def validate_settings(self, task: FitTask, level: Any) -> Iterable[ValidationIssue]:
        """Return the validation errors of the method's settings for `task` at `level`."""
        return ()

    def estimate_cost(self, task: FitTask, levels: Levels) -> FitCost:
        """Estimate the time and memory of fitting `levels` to one data set."""
        raise NotImplementedError

    def build_features(self, population: Population, inputs: Array, levels: Levels) -> Array:
        """Return the features that the method fits, from the `inputs` of `population`."""
        return inputs

    def get_basis_size(self, task: FitTask, levels: Levels) -> int | None:
        """Return the number of columns of `Fitter.basis`, or None if there is no basis."""
        return None

    def create_fitter(self, population: Population, task: FitTask, levels: Levels) -> Fitter:
        """Return a `Fitter` that predicts at the test points of `population`."""
        raise NotImplementedError

    def compute_theory(self, population: Population, task: FitTask, level: Any) -> ExpectedErrors:
        """Compute the exact errors at the test points, independently of `create_fitter`."""
        return ExpectedErrors()

    def compute_class_probabilities(
        self, population: Population, task: FitTask, level: Any
    ) -> Array | None:
        """Compute the exact probability (T,) of predicting class 1 at each test point, if known.

        A tie between the classes counts as ½.
        """
        return None
