"""Ranking of methods or levels within each scenario, by their paired differences."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd

from simstat.core.number_format import format_number
from simstat.findings.numbers import format_proportion
from simstat.findings.phrases import MAX_LISTED_ITEMS, join_clauses, join_range
from simstat.findings.scope import MATERIAL_FAILURE_RATE, Scope, compute_failure_rates
from simstat.findings.section import Finding
from simstat.study_results.comparisons import compare_rows
from simstat.study_results.row_groups import align_rows, compute_group_ids, has_match

_EQUALITY_TOLERANCE = 1e-6  # relative; iterative fits stop at about this precision


@dataclass(frozen=True)
class Ranking:
    """Rows sorted from best to worst, each compared with the best of its group."""

    rows: pd.DataFrame
    group_ids: pd.Series
    is_equal: pd.Series  # to within rounding
    is_beaten: pd.Series

    @property
    def best_rows(self) -> pd.DataFrame:
        return self.rows[~self.group_ids.duplicated()].sort_index()

    @property
    def unbeaten_rows(self) -> pd.DataFrame:
        return self.rows[~self.is_beaten].sort_index()

    @property
    def winners(self) -> pd.DataFrame:
        """The best rows and their equals, in the groups where they beat every other row."""
        is_decided = (self.is_equal | self.is_beaten).groupby(self.group_ids).transform("all")
        has_loser = self.is_beaten.groupby(self.group_ids).transform("any")
        return self.rows[is_decided & has_loser & self.is_equal].sort_index()


def rank_rows(scope: Scope, *, higher_is_better: bool = False, is_paired: bool = True) -> Ranking:
    """Rank the rows of each group that has several.

    Unless `is_paired`, a row is beaten if its interval does not overlap the best row's.
    """
    rows = scope.rows.sort_values("estimate", ascending=not higher_is_better, kind="stable")
    rows = rows[compute_group_ids(rows, scope.group_columns).duplicated(keep=False)]
    group_ids = compute_group_ids(rows, scope.group_columns)
    best = rows.loc[rows.index.to_series().groupby(group_ids).transform("first")]
    differs = (rows["low"] > best["high"].to_numpy()) | (rows["high"] < best["low"].to_numpy())
    if is_paired and len(rows):
        # The MCSE of a skewed median overstates its error towards the best; its interval does not.
        differs &= rows["measure"].str.startswith("median_")
        differs |= compare_rows(scope.results, rows, best)["comparison"].isin(["lower", "higher"])
    is_equal = np.isclose(rows["estimate"], best["estimate"], rtol=_EQUALITY_TOLERANCE, atol=0)
    return Ranking(rows, group_ids, pd.Series(is_equal, rows.index), differs & ~is_equal)


def _exclude_survivors(scope: Scope, higher_is_better: bool) -> Scope:
    """Exclude the rows that may lead only because their method fails on hard data sets."""
    rows = scope.rows
    group_ids, rates = compute_group_ids(rows, scope.group_columns), compute_failure_rates(rows)
    fails_often = rates > rates.groupby(group_ids).transform("min") + MATERIAL_FAILURE_RATE
    loss = -rows["estimate"] if higher_is_better else rows["estimate"]
    is_leading = loss <= loss.mask(fails_often).groupby(group_ids).transform("min")
    return scope.exclude_rows(rows[fails_often & is_leading], "survivors")


def describe_ranking(
    scope: Scope, prefix: str = "", *, higher_is_better: bool = False, is_paired: bool = True
) -> Iterator[Finding]:
    """Yield which methods win where, or that they tie, and which others are beaten."""
    scope = _exclude_survivors(scope.substitute_robust_rows(scope.group_columns), higher_is_better)
    ranking = rank_rows(scope, higher_is_better=higher_is_better, is_paired=is_paired)
    if ranking.rows.empty:
        return
    scope, winners = replace(scope, rows=ranking.rows.sort_index()), ranking.winners
    beaten = ranking.rows[ranking.is_beaten].sort_index()
    if len(winners):
        clause = _format_winners(scope, ranking, higher_is_better)
        runners_up = align_rows(winners, ranking.rows[ranking.is_beaten], scope.group_columns)[1]
        yield scope.state(prefix + clause, quoted=pd.concat([winners, runners_up]))
    else:
        yield from _describe_tie(scope, ranking, prefix)
    unreported = beaten[~has_match(beaten, winners, scope.group_columns)]
    losers = scope.narrow_to(beaten).select_matching(unreported, scope.method_columns)
    for text, methods in islice(losers.merge_by_location(), MAX_LISTED_ITEMS):
        clause = f"{text.methods} {text.inflect('has', 'have')} a clearly worse {text.measure}"
        yield methods.state(f"{prefix}{clause} than the best method{text.location}", role="detail")


def _format_winners(scope: Scope, ranking: Ranking, higher_is_better: bool) -> str:
    def count_groups(methods: Scope) -> int:
        return int(ranking.group_ids[methods.rows.index].nunique())

    merged = (methods for _, methods in scope.narrow_to(ranking.winners).merge_by_location())
    leader, *others = sorted(merged, key=count_groups, reverse=True)
    text, rows = leader.describe(), ranking.rows
    rivals = rows[~has_match(rows, leader.rows, scope.method_columns)]
    rival_count = compute_group_ids(rivals, scope.method_columns).nunique()
    opponents = rivals[has_match(rivals, leader.rows, scope.group_columns)]
    measure = text.measure
    words = ("higher", "lower", "highest") if higher_is_better else ("lower", "higher", "lowest")
    is_shared = sum(map(count_groups, [leader, *others])) > count_groups(
        scope.narrow_to(ranking.winners)
    )
    superlative = f"{words[2]} or joint {words[2]}" if is_shared else words[2]
    beats_each = ranking.is_beaten[opponents.index].sum() == rival_count * count_groups(leader)
    if beats_each and (rival_count == 1 or (rival_count == 2 and not others)):
        comparison = f"a {words[0]} {measure} than {scope.describe(opponents).methods}"
    else:
        comparison = f"the {superlative} {measure}{_format_candidate_limit(scope)}"
    clauses = [f"{text.methods} {text.inflect('has', 'have')} {comparison}{text.location}"]
    for other in others[: MAX_LISTED_ITEMS - 1]:
        is_reversal = beats_each and rival_count == 1
        other_text = other.describe()
        is_same_measure = other_text.measure == measure
        if is_reversal:
            name = f"a {words[1]} {'one' if is_same_measure else other_text.measure}"
        else:
            suffix = "" if is_same_measure else f" the {superlative} {other_text.measure}"
            name = other_text.methods + suffix
        clauses.append(name + other_text.location)
        measure = other_text.measure
    clause = join_clauses(clauses) + ("" if others else _format_margin(scope, ranking))
    is_undecided = ~has_match(rows, ranking.winners, scope.group_columns)
    if is_undecided.any() and len(others) < MAX_LISTED_ITEMS:
        clause += "; elsewhere no method is clearly best"
    return clause


def _format_candidate_limit(scope: Scope) -> str:
    """Return a suffix if some of the study's methods are not among the candidates."""
    candidates = pd.concat([scope.rows, *scope.excluded.values()])
    is_complete = scope.results.table["method"].isin(candidates["method"]).all()
    return "" if is_complete else f" among {scope.describe().methods}"


def _format_margin(scope: Scope, ranking: Ranking) -> str:
    """Return a suffix that compares the winners' values with those of the runners-up."""
    beaten = ranking.rows[ranking.is_beaten]
    winners, runners_up = align_rows(ranking.winners, beaten, scope.group_columns)
    best, second = winners["estimate"].to_numpy(), runners_up["estimate"].to_numpy()
    has_one_rival = compute_group_ids(beaten, scope.method_columns).nunique() == 1
    if runners_up.index.nunique() == 1:
        text = scope.describe(runners_up[:1])
        first_text, second_text = text.format_values(best[0], second[0])
        name = "" if has_one_rival else f" for {text.methods}"
        return f": {first_text}, against {second_text}{name}"
    suffix = "" if has_one_rival else " compared with the next best"
    if scope.results.get_measure(scope.measure).unit == "share":
        gaps = 100 * abs(best - second)
        extremes = join_range(format_number(gaps.min(), 2), format_number(gaps.max(), 2))
        return f", by {extremes} percentage points{suffix}"
    if not ((best > 0) & (second > 0)).all():
        return ""
    gaps = abs(best / second - 1)
    extremes = join_range(format_proportion(gaps.min()), format_proportion(gaps.max()))
    return f", by {extremes}{suffix}"


def _describe_tie(scope: Scope, ranking: Ranking, prefix: str) -> Iterator[Finding]:
    rows = scope.rows[~has_match(scope.rows, ranking.rows[ranking.is_beaten], scope.method_columns)]
    tied = scope.narrow_to(rows).split_methods()
    is_aligned = len([*scope.narrow_to(rows).merge_by_location()]) == 1
    # Each is tied with the best row of its group, which may belong to another method.
    has_best = ranking.best_rows.index.isin(rows.index).all()
    if len(tied) < 2 or not (is_aligned and has_best):
        text = scope.describe()
        yield scope.state(
            f"{prefix}no one method clearly has the best {text.measure}{text.restriction}"
        )
        return
    text = scope.describe(rows)
    names = text.methods if text.method_names[1:] else f"the levels of {text.methods}"
    if ranking.is_equal[rows.index].all():
        clause = f"{names} have the same {text.measure}{text.restriction}, to within rounding"
    elif tied[2:]:  # two of them may differ from each other
        clause = f"none of {names} clearly has the best {text.measure}{text.restriction}"
    else:
        clause = f"no clear difference in {text.measure} is found between {names}{text.restriction}"
    suffix = f": it is {text.values}" if len(rows) == len(tied) else ""
    yield scope.state(prefix + clause + suffix, rows)
