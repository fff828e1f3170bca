"""Diagnostic messages about a study of any kind, for the command line and the report."""

from collections.abc import Iterator, Sequence

from simstat.core.cell import RowKey
from simstat.execution.cell_result import CellResult, StoredRow
from simstat.execution.solve_runner import Solution
from simstat.planning.cell_plan import PrecisionTarget
from simstat.planning.plan import StudyPlan
from simstat.usercode.error_locations import format_label_suffix


def collect_diagnostics(
    study: StudyPlan, cell_results: Sequence[CellResult], solutions: Sequence[Solution]
) -> list[str]:
    """Return messages on failures, missing pairs, missed MCSE targets and failed searches."""
    rows = [row for result in cell_results for row in result.rows]
    return [
        *_diagnose_total_failures(rows),
        *_diagnose_missing_values(cell_results),
        *_diagnose_unpaired_methods(study, rows),
        *_diagnose_missed_targets(study, cell_results),
        *_diagnose_failed_searches(study, solutions),
    ]


def _diagnose_total_failures(rows: Sequence[StoredRow]) -> Iterator[str]:
    failure_rates = [row for row in rows if row.measure == "failure_rate" and row.reference is None]
    succeeded = {row.key["method"] for row in failure_rates if row.estimate < 1}
    if failed := [
        m for m in dict.fromkeys(row.key["method"] for row in failure_rates) if m not in succeeded
    ]:
        yield f"Every replication failed for {', '.join(failed)}. The report lists the reasons."


def _diagnose_missing_values(cell_results: Sequence[CellResult]) -> Iterator[str]:
    """Report measures that lack values in replications where the method did not fail."""
    worst_rows: dict[str, StoredRow] = {}
    measures: dict[str, dict[str, None]] = {}
    for row in (row for result in cell_results for row in _iter_incomplete_rows(result.rows)):
        name = row.key["method"]
        measures.setdefault(name, {})[row.measure] = None
        worst_rows[name] = min(worst_rows.get(name, row), row, key=_compute_usable_fraction)
    for name, row in worst_rows.items():
        yield (
            f"Some results of {name} lack a usable value for {', '.join(measures[name])}. The "
            f"fewest behind one number are {row.replications:,} of "
            f"{row.replications + row.failures:,} replications."
        )


def _iter_incomplete_rows(rows: Sequence[StoredRow]) -> Iterator[StoredRow]:
    # `precision_gain` also loses the replications in which the reference failed.
    unpaired_rows = [r for r in rows if r.reference is None and r.measure != "precision_gain"]
    failure_rates = (
        row for row in unpaired_rows if row.measure == "failure_rate" and row.replications
    )
    failure_counts = {
        repr(row.key): round(row.estimate * row.replications) for row in failure_rates
    }
    return (
        row
        for row in unpaired_rows
        if row.failures > failure_counts.get(repr(row.key), row.failures)
    )


def _compute_usable_fraction(row: StoredRow) -> float:
    return row.replications / (row.replications + row.failures)


def _diagnose_unpaired_methods(study: StudyPlan, rows: Sequence[StoredRow]) -> Iterator[str]:
    if (reference := study.cells[0].reference) is None or study.solve_spec:
        return
    name = reference["method"]
    paired = {name, *(row.key["method"] for row in rows if row.reference)}
    unpaired = dict.fromkeys(row.key["method"] for row in rows if row.key["method"] not in paired)
    reference_keys = [row.key for row in rows if row.key["method"] == name]
    free_settings = [
        (k, v)
        for key in reference_keys
        for k, v in key.items()
        if k not in (*reference, "estimand")
    ]
    if unpaired and free_settings:
        setting, level = free_settings[0]
        yield (
            f"{name} has several levels, so {', '.join(unpaired)} could not be paired with it. "
            f"Name one, as in reference: {{method: {name}, {setting}: {level}}}."
        )


def _diagnose_missed_targets(study: StudyPlan, cell_results: Sequence[CellResult]) -> Iterator[str]:
    """Yield one message for each cause of a missed MCSE target."""
    misses: dict[str, dict[int, tuple[float, str]]] = {}
    for index, (cell_plan, result) in enumerate(zip(study.cell_plans, cell_results, strict=True)):
        if not isinstance(target := cell_plan.replications, PrecisionTarget):
            continue
        unpaired_rows = [row for row in result.rows if row.reference is None]
        for measure in target.mcse.keys() - {"", *(row.measure for row in unpaired_rows)}:
            misses.setdefault(f"no row has the measure {measure}", {})[index] = (0, "")
        for row in unpaired_rows:
            if (ratio := row.mcse / target.get_mcse(row.measure, row.key)) > 1:
                cells = misses.setdefault(_explain_missed_target(row, result, target), {})
                detail = (
                    f" The furthest is {row.measure}, with an MCSE of {row.mcse:.2g} against "
                    f"{target.get_mcse(row.measure, row.key):g}."
                )
                cells[index] = max(cells.get(index, (0, "")), (ratio, detail))
    for cause, cells in sorted(misses.items()):
        extent = f"{len(cells)} of {len(cell_results)} cells"
        yield f"The target MCSE was not reached in {extent}: {cause}.{max(cells.values())[1]}"


def _explain_missed_target(row: StoredRow, result: CellResult, target: PrecisionTarget) -> str:
    if row.unstable:
        return "more replications do not help an unstable measure"
    if result.replications == target.max_replications:
        return f"max stopped the run short, at {target.max_replications:,} replications"
    if row.replications + row.failures < result.replications:
        return f"a median uses the first {row.replications + row.failures:,} replications alone"
    return "the pilot underestimated the spread"


_MAX_LISTED_SEARCHES = 4
_OUTCOME_TEMPLATES = {
    "below": "stays below {target} {within}, so the target is outside `between`",
    "above": "stays above {target} {within}, so the target is outside `between`",
    "several": "is not monotone {within}, and crosses {target} more than once. Narrow `between`",
    "flat": "is too near {target} {within} to place the crossing. Give more replications",
    "unmeasured": "is missing or unstable {within}",
}


def _diagnose_failed_searches(study: StudyPlan, solutions: Sequence[Solution]) -> Iterator[str]:
    """Yield one message for each way in which searches failed."""
    if study.solve_spec is None:
        return
    goal, names_by_template = study.solve_spec.goal, dict[str, list[str]]()
    # A null scenario only shows the test's size, so it needs no solution, unless all scenarios are
    # null.
    has_non_null = not all(solution.is_null for solution in solutions)
    for labels, result, is_null in solutions:
        if result.outcome != "found" and not (is_null and has_non_null):
            names_by_template.setdefault(_OUTCOME_TEMPLATES[result.outcome], []).append(
                _format_search_name(labels)
            )
        if not result.is_monotone and result.outcome != "several":
            names_by_template.setdefault("is not monotone {within}", []).append(
                _format_search_name(labels)
            )
    range_text = f"for {goal.setting} from {goal.low:g} to {goal.high:g}"
    for template, names in names_by_template.items():
        description = template.format(target=f"{goal.target:g}", within=range_text)
        suffix = (
            f"; and {len(names) - _MAX_LISTED_SEARCHES} more"
            if len(names) > _MAX_LISTED_SEARCHES
            else ""
        )
        listed_names = "; ".join(names[:_MAX_LISTED_SEARCHES])
        yield f"The {goal.measure} {description}. That is so for {listed_names}{suffix}."


def _format_search_name(labels: RowKey) -> str:
    levels = {name: level for name, level in labels.items() if name != "method"}
    return f"{labels['method']}{format_label_suffix(levels)}"
