"""Notes on failures and on probably misspelt result keys."""

from collections.abc import Iterator
from difflib import get_close_matches

from simstat.findings.caveats import select_failure_reasons
from simstat.findings.scope import Scope
from simstat.inference.estimates import FIELDS
from simstat.studies.custom.report import common_successes
from simstat.studies.custom.report.view import ResultsView
from simstat.study_results import design_text
from simstat.study_results.row_groups import drop_duplicate_rows

_FIELD_ALIASES = {"pvalue": "p", "p_value": "p", "pval": "p", "low": "lower", "high": "upper",
            "est": "estimate", "stderr": "se", "std_err": "se", "std_error": "se",
            "conf_low": "lower", "conf_high": "upper"}  # fmt: skip


def iter_notes(view: ResultsView) -> Iterator[str]:
    if len(select_failure_reasons(view.results, warnings=False)):
        change = _describe_ranking_change(view)
        yield f"The main results use each method's own successes. {change}".strip()
    for name in view.extra_measures:
        normalised_name = _FIELD_ALIASES.get(name.lower().replace(".", "_"), name.lower())
        for field in get_close_matches(normalised_name, FIELDS, n=1, cutoff=0.85):
            yield f"The key '{name}' is only averaged. If it is meant as '{field}', rename it."


def _describe_ranking_change(view: ResultsView) -> str:
    """Return a sentence on whether the ranking differs on the common successes."""
    results = view.results
    if len(drop_duplicate_rows(results.table, results.method_columns)) == 1:
        return ""
    if (rows := common_successes.rank_methods(view)).empty:
        return "Where methods failed, they share no successful replication to be compared on."
    rows = rows.dropna(subset=[common_successes.COMMON_RANK, common_successes.PER_METHOD_RANK])
    if rows.empty:
        return ""
    prefix = "On the replications in which every method succeeded, the ranking of the methods"
    changed_rows = rows[common_successes.mask_changed_rankings(view, rows)]
    labels = results.display_labels
    if changed_rows.empty:
        measures = design_text.join_items(map(labels.format_measure, rows["measure"]), "or")
        return f"{prefix} by {measures} does not change."
    changed_rows = changed_rows[changed_rows["measure"] == changed_rows["measure"].iloc[0]]
    measure = changed_rows["measure"].iloc[0]
    population, qualifier = rows[rows["measure"] == measure], "{} that could be compared"
    text = Scope(results, measure, changed_rows, population, qualifier=qualifier).describe()
    return f"{prefix} by {text.measure} changes{text.location}."
