"""Completion of a kind's findings with the common caveats, and selection of the headline."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from simstat.findings import caveats
from simstat.findings.criteria import describe_requested_measures
from simstat.findings.section import Finding
from simstat.findings.solutions import describe_solutions
from simstat.study_results.model import StudyResults

MAX_SENTENCES, MAX_WORDS = 2, 50  # of the headline, not counting its caveats


def build_findings(
    results: StudyResults,
    findings: Iterable[Finding],
    main_measures: Sequence[str],
    solve_findings: Iterable[Finding] | None = None,
) -> list[Finding]:
    """Return a kind's `findings`, most important first, with the headline marked.

    `main_measures` are the measures that answer the study's question. A study with `solve`
    reports its solutions instead of `findings`, or `solve_findings` if the kind passes them.
    """
    if results.goal:
        findings = solve_findings or describe_solutions(results)
        main_measures = [results.goal.measure]
    else:
        findings = [*describe_requested_measures(results), *findings]
    findings = list(dict.fromkeys(findings))
    # A failed search answers too, and most of its levels have few replications by design.
    has_answer = bool(results.goal) or any(finding.role == "answer" for finding in findings)
    findings += [
        *caveats.describe_theory_mismatch(results),
        *(() if has_answer else caveats.describe_short_run(results, main_measures)),
        *caveats.describe_instability(results, main_measures, "detail" if has_answer else "caveat"),
        *caveats.describe_warnings(results),
    ]
    answers = _select_answers([finding for finding in findings if finding.role == "answer"])
    headline = [*answers, *(finding for finding in findings if finding.role == "caveat")]
    headline = headline or findings[:1]
    details = [finding for finding in findings if finding not in headline]
    return [*(replace(finding, is_headline=True) for finding in headline), *details]


def _select_answers(answers: Sequence[Finding]) -> list[Finding]:
    """Return the leading `answers` within the limits, skipping any that exceeds them alone."""
    selected = [answer for answer in answers if _count_words(answer) <= MAX_WORDS][:MAX_SENTENCES]
    if sum(map(_count_words, selected)) > MAX_WORDS:
        return selected[:1]
    return selected or sorted(answers, key=_count_words)[:1]


def _count_words(finding: Finding) -> int:
    return len(finding.text.split())
