"""The report section that a kind builds from a study's results."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

# An `answer` may be chosen for the headline, a `caveat` is always in it, and a `detail` never.
Role = Literal["answer", "caveat", "detail"]
_SENTENCE_BOUNDARY = re.compile(r"(?<=\.) (?=[A-Z])")


@dataclass(frozen=True)
class Finding:
    """One computed sentence, and the rows of a CSV file that it covers."""

    text: str
    role: Role = "detail"
    rows: tuple[int, ...] = ()  # 0-based; empty if the sentence only restates the config
    table: str = ""  # a key of `AUXILIARY_TABLES`, or "" for the main table
    is_headline: bool = False


Paragraph = str | Sequence[str | Finding]


def split_sentences(paragraph: Paragraph) -> list[Finding]:
    """Return the sentences of `paragraph`. Those of plain text have no rows."""
    sentences: list[Finding] = []
    for part in [paragraph] if isinstance(paragraph, str) else paragraph:
        if isinstance(part, str):
            sentences += map(Finding, filter(None, _SENTENCE_BOUNDARY.split(part)))
        else:
            sentences.append(part)
    return sentences


@dataclass(frozen=True)
class Formula:
    """A displayed formula and its explanation."""

    latex: str
    description: str


@dataclass(frozen=True)
class Section:
    """The kind-specific content of a study's report.

    All text is plain text, computed from the results wherever a config could make it false.
    The report adds the parts common to all kinds: title, aim, checks, the full table, paired
    differences, failures, coefficients, the input table and the config.
    """

    findings: Sequence[Finding]
    question: str
    formulas: Sequence[Formula]
    setup: Sequence[tuple[str, Paragraph]]  # (heading, paragraph)
    notes: Sequence[str] = ()

    @property
    def headline(self) -> str:
        """The text of the headline findings, shown at the top of the report."""
        return " ".join(finding.text for finding in self.findings if finding.is_headline)
