"""The settings of `kind: solvers`."""

import inspect
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, create_model

from simstat.core.cell import Cell
from simstat.core.errors import ConfigIssue
from simstat.core.kind import CellCost
from simstat.data import table_source
from simstat.data.settings import DataSettings
from simstat.numerics.least_squares import SOLVERS, describe_solver
from simstat.schema.study import (
    REQUIRED,
    Count,
    MethodTable,
    OpenSettings,
    Real,
    Settings,
    Study,
    define_setting,
)
from simstat.schema.sweep import Sweep
from simstat.schema.user_methods import (
    CODE_DESCRIPTION,
    create_method_table,
    describe_user_functions,
)
from simstat.studies.solvers.problems import MATRICES, choose_batch_size

MAX_POWER_SUM = 2500  # over a table's terms; the exact fit's memory is quadratic in it
MAX_COLUMNS = 100  # of a named matrix, which is numerically singular at far fewer
SIMULATION_KEYS = ("matrix", "n", "p", "condition", "residual")

SOLVER_OPTIONS: dict[str, tuple[Any, str]] = {
    "rcond": (
        Annotated[Real, Field(ge=0, lt=1)],
        "Directions in which X is smaller than this share of its largest are dropped.",
    ),
    "rank": (Count, "The most singular values to keep."),
    "tolerance": (
        Annotated[Real, Field(ge=1e-16, lt=1)],
        "It stops once the gradient is this share of the first: by default 1e-10 in float64, and "
        "1e-5 in float32.",
    ),
    "max_iterations": (Count, "A solve that needs more iterations is a counted failure."),
}


def _create_settings_model(name: str) -> Any:
    """Create the settings model of solver `name` from its keyword-only parameters."""
    fields: dict[str, Any] = {}
    for key, parameter in inspect.signature(SOLVERS[name].solve).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY:
            value_type, description = SOLVER_OPTIONS[key]
            sweep_type = Sweep[value_type]  # type: ignore[valid-type]
            annotation = sweep_type | None if parameter.default is None else sweep_type
            fields[key] = annotation, define_setting(parameter.default, description)
    return create_model(name.title().replace("_", ""), __base__=Settings, **fields)


class UserSolver(OpenSettings):
    """A function of yours, from X and y to the weights. Other keys are its arguments."""

    code: str = define_setting(REQUIRED, CODE_DESCRIPTION)


if TYPE_CHECKING:
    SolverMethods = MethodTable
    MatrixName = str
else:
    _BUILT_IN_METHODS = {
        name: (_create_settings_model(name), describe_solver(name)) for name in SOLVERS
    }
    SolverMethods = create_method_table("SolverMethods", _BUILT_IN_METHODS, {"code": UserSolver})
    MatrixName = Literal[("random", *MATRICES)]


class Solvers(Study):
    """How many digits each least-squares solver loses, on random problems or on your table."""

    unseeded_settings: ClassVar[frozenset[str]] = frozenset(
        {"data", "precision", "matrix", "lambda"}
    )

    kind: Literal["solvers"]
    matrix: Sweep[MatrixName] = define_setting(
        "random", "What X is. Only a random one takes `condition`."
    )
    n: Sweep[Count] = define_setting(100, "The number of rows of X.")
    p: Sweep[Count] = define_setting(10, "The number of columns of X.")
    condition: Sweep[Annotated[Real, Field(ge=1, le=1e100)]] = define_setting(
        {"from": 1, "to": 1e16, "num": 9, "scale": "log"},
        "The condition number κ of a random X: its largest singular value over its smallest.",
    )
    residual: Sweep[Annotated[Real, Field(ge=0, le=1e12)]] = define_setting(
        0, "The norm of the residual over the norm of Xw."
    )
    strength: Sweep[Annotated[Real, Field(ge=0, le=1e20)]] = define_setting(
        0, "A ridge penalty: every solver then minimises RSS/2n + λ‖w‖²/2.", key="lambda"
    )
    precision: Sweep[Literal["float64", "float32"]] = define_setting(
        "float64", "The precision in which the problem is stored and solved."
    )
    data: DataSettings | None = define_setting(None, "A table to fit, in place of random problems.")
    intercept: Sweep[bool] = define_setting(True, "On a table, whether the fit has an intercept.")
    methods: SolverMethods = define_setting(
        ["inverse", "cholesky", "qr", "svd", "refined"], "The solvers to compare."
    )

    @property
    def _unused_keys(self) -> dict[str, str]:
        """The keys that do not apply to this study, each mapped to the reason."""
        if self.data:
            return dict.fromkeys(
                SIMULATION_KEYS, "describes simulated problems, but 'data' gives a table"
            )
        reasons = dict.fromkeys(("data", "intercept"), "needs a table in data")
        if "random" not in self.matrix:
            reasons["condition"] = "applies to matrix: random alone, as the others have their own"
        return reasons

    def resolve_levels(self, levels: dict[str, Any]) -> dict[str, Any]:
        fixed_matrix_keys = ["condition"] if levels["matrix"] in MATRICES else []
        return {
            key: value
            for key, value in levels.items()
            if key not in (*self._unused_keys, *fixed_matrix_keys)
        }

    def get_source_spec(self) -> Mapping[str, Any] | None:
        spec = {
            "data": self.data.get_source_spec() if self.data else None,
            "methods": describe_user_functions(self.methods),
        }
        return spec if any(spec.values()) else None

    def select_cells(self, crossed_cells: list[Cell]) -> list[Cell]:
        # Drop unused labels, or the default sweep of `condition` would add an empty column.
        return [
            replace(
                cell, labels={k: v for k, v in cell.labels.items() if k not in self._unused_keys}
            )
            for cell in crossed_cells
        ]

    def validate_cell(self, cell: Cell) -> Iterator[ConfigIssue]:
        for key, reason in self._unused_keys.items():
            if key in self.model_fields_set and key != "data":
                yield ConfigIssue((key,), f"{reason}. Remove it.")
        yield from (_validate_table_cell if self.data else _validate_simulated_cell)(cell)

    def estimate_cost(self, cell: Cell) -> CellCost:
        return (_estimate_table_cost if self.data else _estimate_simulated_cost)(cell)


def _validate_simulated_cell(cell: Cell) -> Iterator[ConfigIssue]:
    n, p, residual = (cell.settings[key] for key in ("n", "p", "residual"))
    if cell.settings["matrix"] in MATRICES and p > MAX_COLUMNS:
        message = f"{cell.settings['matrix']} may have {MAX_COLUMNS} columns at most. Lower p."
        yield ConfigIssue(("p",), message)
    if n < p:
        message = f"{n} rows cannot fix p = {p} coefficients. Raise n to {p} or more, or lower p."
        yield ConfigIssue(("n",), message)
    if n == p and residual:
        message = f"n = p = {n} leaves no degrees of freedom for a residual. Raise n, or give 0."
        yield ConfigIssue(("residual",), message)
    if p == 1 and cell.settings.get("condition", 1) != 1:
        message = "a single column has condition number 1. Give condition: 1, or raise p."
        yield ConfigIssue(("condition",), message)


def _validate_table_cell(cell: Cell) -> Iterator[ConfigIssue]:
    yield from table_source.validate_data_cell(cell)
    file_name = cell.facts["table"]["file"]
    (column_name, max_magnitude) = cell.facts["largest_value"]
    if cell.settings["precision"] == "float32" and max_magnitude > 3.4e38:
        message = (
            f"{file_name}: '{column_name}' reaches {max_magnitude:.3g}, which float32 cannot hold."
        )
        yield ConfigIssue(("precision",), f"{message} Use float64, or rescale it.")
    column_name, max_magnitude = cell.facts["largest"]
    powers_overflow = cell.settings["data"]["degree"] * math.log10(max(max_magnitude, 1)) > 38
    if powers_overflow and cell.settings["lambda"] and cell.settings["precision"] == "float32":
        message = (
            f"{file_name}: float32 cannot hold the powers of '{column_name}', "
            "which ridge has to store."
        )
        yield ConfigIssue(("precision",), f"{message} Use float64, or rescale it.")
    if (power_sum := _sum_term_powers(cell)) > MAX_POWER_SUM:
        message = (
            f"{file_name}: the powers of the terms add up to {power_sum:,}, and the exact fit takes"
        )
        yield ConfigIssue(
            ("data",), f"{message} {MAX_POWER_SUM:,}. Use fewer predictors or powers."
        )


def _sum_term_powers(cell: Cell) -> int:
    degree = cell.settings["data"]["degree"]
    return len(cell.facts["names"]) + cell.facts["powered"] * (degree * (degree + 1) // 2 - 1)


def _estimate_solve_seconds(cell: Cell, n: int, p: int) -> float:
    """Estimate the seconds to run all solvers on an n × p problem and compute their errors."""
    work_units = 2 + sum(
        1 if "code" in m.settings else SOLVERS[m.name].relative_cost for m in cell.methods
    )
    return work_units * (6e-6 + 9e-9 * n * p + 6e-11 * n * p * p + 5e-10 * p**3)


def _estimate_exact_fit_cost(n: int, p: int, power_sum: int) -> tuple[float, float]:
    """Estimate the seconds and bytes of the exact fit, which uses about four digits per power."""
    seconds = 2e-4 + 6e-8 * n * power_sum + 3e-10 * n * power_sum**2 + 2e-6 * power_sum**2
    return seconds + 9e-8 * min(n, p) ** 2 * p, 400 * power_sum**2 + 1500 * p * p + 4e5 * power_sum


def _estimate_simulated_cost(cell: Cell) -> CellCost:
    n, p = cell.settings["n"], cell.settings["p"]
    named_matrix = MATRICES.get(cell.settings["matrix"])
    condition = (
        10 ** (named_matrix.digits_per_column * p) if named_matrix else cell.settings["condition"]
    )
    if cell.settings["lambda"]:
        condition = min(condition, 1 + (p / cell.settings["lambda"]) ** 0.5)
    seconds = _estimate_solve_seconds(cell, n, p)
    memory = 80.0 * choose_batch_size(n, p) * (n + p) * (p + 2)
    if cell.settings["precision"] == "float64" and condition * (n * p) ** 0.5 > 1e16:
        exact_cost = _estimate_exact_fit_cost(n, p, p)
        seconds, memory = seconds + exact_cost[0], memory + exact_cost[1]
    return CellCost(max(1, min(1024, 256_000 // (n * p))), seconds, memory)


def _estimate_table_cost(cell: Cell) -> CellCost:
    counts = table_source.compute_split_counts(cell)
    n, p = counts.row_count, counts.term_count + 1
    seconds, memory = _estimate_exact_fit_cost(n, p, _sum_term_powers(cell))
    return CellCost(
        1,
        0.05 + seconds + _estimate_solve_seconds(cell, n, p),
        memory + 64 * n * (p + 3),
        replications=1,
    )


STUDIES = (Solvers,)
