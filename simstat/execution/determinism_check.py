"""Determinism check: reruns a few calls of user code in a new process and compares."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from simstat.cache.runtime_dependencies import mark_unrepeatable
from simstat.core.cell import Method, Span, list_steps
from simstat.core.errors import SimstatError
from simstat.core.kind import DATA_ROLE
from simstat.core.values import CallResults
from simstat.execution.call_comparison import find_difference
from simstat.execution.call_store import RERUN_SERIES, CallStore
from simstat.execution.evaluator_proxy import EvaluatorProxy
from simstat.planning.cell_plan import CellPlan
from simstat.usercode.error_locations import format_label_suffix
from simstat.usercode.rng.duplicate_detection import DatasetFingerprints
from simstat.usercode.runtime.method_runner import FINGERPRINT_METHOD

MAX_CHECKED_CELLS, MAX_CHECKED_CALLS = 4, 3  # per study, and per cell
CHECK_BUDGET_SECONDS = 0.5  # no further cell is checked after this
_FAST_CALL_SECONDS = 0.02  # a slower function is called once
_REPLICATION_WINDOW = 200  # fixed, so that a longer run needs no new check

_DETERMINISM_HINT = (
    "Results from a longer run, other cores or `replay` will differ too, and stored results cannot "
    "be verified. Draw random numbers from the argument `rng`, hand other processes and libraries "
    "seeds taken from it, and keep no state from one call to the next."
)


def check_determinism(
    cell_plans: Sequence[CellPlan], replications: Sequence[int], proxy: EvaluatorProxy
) -> list[str]:
    """Return a warning for each user function whose results are not reproducible.

    Its generation is marked, so that verification does not mistake that for a changed input.
    Raise `SimstatError` if every process would generate the same data sets.
    """
    user_cells = [
        (plan, total)
        for plan, total in zip(cell_plans, replications, strict=True)
        if plan.has_user_methods
    ]
    if user_cells and not proxy.is_fresh:
        proxy.close()
    warnings: dict[str, str] = {}
    remaining_seconds = CHECK_BUDGET_SECONDS
    for index in dict.fromkeys(
        np.linspace(0, len(user_cells) - 1, MAX_CHECKED_CELLS).astype(int) if user_cells else ()
    ):
        check = _DeterminismCheck(user_cells[index][0], user_cells[index][1], proxy)
        warnings = dict(check.iter_warnings()) | warnings
        if (remaining_seconds := remaining_seconds - check.seconds) < 0:
            break
    return [warnings[name] for name in sorted(warnings)]


class _DeterminismCheck:
    def __init__(self, cell_plan: CellPlan, total: int, proxy: EvaluatorProxy) -> None:
        self.cell_plan, self.total, self.proxy = cell_plan, total, proxy
        self.call_store = calls = CallStore(cell_plan, total, proxy)
        self.methods = calls.select_user_methods(cell_plan.cell.methods)
        stop = calls.fingerprint_count or min(total, _REPLICATION_WINDOW)
        last_start = (stop - 1) // calls.batch_size * calls.batch_size
        last_calls = calls.load_results(self.methods, (last_start, stop))
        seconds = {method: float(np.nansum(r.total_seconds)) for method, r in last_calls.items()}
        # No process started at these replications, so a rerun exposes state that is carried between
        # calls. A method's span does not depend on the others, whose edits so cause no calls of it.
        self._methods_by_span: dict[Span, list[Method]] = defaultdict(list)
        self.seconds = 0.0
        for method in self.methods:
            is_fast = max(seconds[method], seconds.get(FINGERPRINT_METHOD, 0)) < _FAST_CALL_SECONDS
            call_count = max(1, min(MAX_CHECKED_CALLS * is_fast, last_start // calls.batch_size))
            start = last_start - (call_count - 1) * calls.batch_size
            self._methods_by_span[start, stop].append(method)
            self.seconds += call_count * seconds[method]

    def _load_checked_calls(self, calls: CallStore) -> dict[Method, CallResults]:
        parts = (
            calls.load_results(methods, span) for span, methods in self._methods_by_span.items()
        )
        return {method: results for part in parts for method, results in part.items()}

    def iter_warnings(self) -> Iterator[tuple[str, str]]:
        """Yield (sort key, warning) pairs. For a method, the key is its name."""
        original = self._load_checked_calls(self.call_store)
        rerun = self._load_checked_calls(
            CallStore(self.cell_plan, self.total, self.proxy, RERUN_SERIES)
        )
        location = format_label_suffix(self.cell_plan.cell.labels)
        source = self.proxy.inputs.source
        if FINGERPRINT_METHOD in original and find_difference(
            FINGERPRINT_METHOD, original[FINGERPRINT_METHOD], rerun[FINGERPRINT_METHOD]
        ):
            self._check_independent_processes()
            mark_unrepeatable(source.roles[DATA_ROLE])
            yield "", (
                f"The data are not repeatable: generate() gave others{location} when it was "
                f"run again in a fresh process. {_DETERMINISM_HINT}"
            )  # fmt: skip
            return
        yield from self._diagnose_constant_data() if FINGERPRINT_METHOD in original else ()
        for method in self.methods:
            if method != FINGERPRINT_METHOD and (
                difference := find_difference(method, original[method], rerun[method])
            ):
                mark_unrepeatable(source.methods[method.name])
                steps = "".join(f" or its step {step.name}" for step in list_steps([method]))
                yield method.name, (
                    f"{method.name}{steps} is not repeatable: "
                    f"it gave another {difference}{location} "
                    "when it was run again on the same data in a fresh process. "
                    f"{_DETERMINISM_HINT}"
                )  # fmt: skip

    def _diagnose_constant_data(self) -> Iterator[tuple[str, str]]:
        fingerprints = self._load_fingerprints(
            self.call_store, (0, self.call_store.fingerprint_count)
        )
        is_unexplained = (
            fingerprints.is_constant
            and fingerprints.non_integer_count
            and not fingerprints.used_rng
        )
        if is_unexplained and not self.cell_plan.cell.settings.get("fixed_data"):
            location = format_label_suffix(self.cell_plan.cell.labels)
            yield " ", (
                f"generate() gave the same data in every replication{location}"
                ", so only the methods' own random numbers vary. If that is meant, set "
                "`fixed_data: true`."
            )  # fmt: skip

    def _check_independent_processes(self) -> None:
        """Raise if two new processes generate the same data for different replications."""
        batch_size = self.call_store.batch_size
        count = (
            min(
                self.call_store.fingerprint_count // batch_size // 2,
                1 if self.seconds > CHECK_BUDGET_SECONDS else 20,
            )
            * batch_size
        )
        if not count or self.cell_plan.cell.settings.get("fixed_data"):
            return
        first, second = (
            self._fingerprint_in_new_process((start, start + count)) for start in (0, count)
        )
        data_code = self.proxy.inputs.source.roles[DATA_ROLE]
        is_seeded_sequence = bool(data_code.seed_calls) and first.distinct_count > 1
        if np.array_equal(first.hashes, second.hashes) and (
            first.non_integer_count or is_seeded_sequence
        ):
            location = format_label_suffix(self.cell_plan.cell.labels)
            raise SimstatError(
                f"generate() repeats its data{location}: every process gets "
                "the same data sets, from a generator or a state that it keeps between calls. Draw "
                "from the argument `rng`. If that is meant, set `fixed_data: true`."
            )

    def _fingerprint_in_new_process(self, span: Span) -> DatasetFingerprints:
        self.proxy.close()
        with tempfile.TemporaryDirectory() as directory:
            calls = CallStore(self.cell_plan, self.total, self.proxy, directory=Path(directory))
            return self._load_fingerprints(calls, span)

    def _load_fingerprints(self, calls: CallStore, span: Span) -> DatasetFingerprints:
        return DatasetFingerprints(
            [calls.load_results([FINGERPRINT_METHOD], span)[FINGERPRINT_METHOD]], calls.batch_size
        )
