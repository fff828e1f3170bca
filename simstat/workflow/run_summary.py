"""The summary printed at the end of a run: failures, notes and verdict counts."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from simstat.study_results.model import StudyResults

_SUMMARY_FILE = "checked.json"


@dataclass(frozen=True)
class RunSummary:
    verdicts: Mapping[str, int]
    notes: Sequence[str]

    @classmethod
    def from_results(cls, study: str, results: StudyResults) -> Self:
        from simstat.core.rows import VERDICTS

        counts = Counter([*results.table["verdict"], *results.differences["verdict"]])
        notes = [*(summary.message for summary in results.failure_summaries), *results.notes]
        return cls({v: counts[v] for v in VERDICTS}, [f"{study}: {note}" for note in notes])

    @classmethod
    def from_directories(cls, directories: Iterable[Path]) -> Self:
        """Merge the summaries in the `directories` of several studies' results and of the page."""
        verdicts: Counter[str] = Counter()
        notes = []
        for directory in directories:
            summary = json.loads((directory / _SUMMARY_FILE).read_bytes())
            verdicts.update(summary["verdicts"])
            notes += summary["notes"]
        return cls(dict(verdicts), notes)

    def write_json(self, directory: Path) -> None:
        (directory / _SUMMARY_FILE).write_text(json.dumps(asdict(self)), encoding="utf-8")

    def __str__(self) -> str:
        plural = {"agrees": "agree", "disagrees": "disagree"}
        counts = ", ".join(f"{n:,} {plural.get(v, v)}" for v, n in self.verdicts.items())
        return "\n".join([*self.notes, f"Theory checks: {counts}."])
