"""The wording of verdict counts. The page imports it without pandas."""

VERDICT_EXPLANATIONS = {
    "disagrees": "The gap is more than Monte Carlo error explains, so the simulation or the theory "
    "is wrong.",
    "inconclusive": "The estimate is not near enough to its theory to agree, and there are too few "
    "replications to be sure that it disagrees. Run more replications.",
    "unstable": "Neither such an estimate nor its MCSE can be trusted.",
    "agrees": "",
}
VERDICT_TABLE_TITLES = {
    "disagrees": "Checks that disagree",
    "inconclusive": "Inconclusive checks",
    "unstable": "Unstable estimates",
}
MCSE_NOTE = (
    "A number in brackets is the Monte Carlo standard error (MCSE) of the estimate before it."
)


def format_verdict(verdict: str, count: int, is_verbose: bool = False) -> str:
    """Return the words that follow `count`: "agree", or verbosely "checks agree with theory"."""
    noun = ("estimate" if verdict == "unstable" else "check") + ("" if count == 1 else "s")
    if verdict in ("unstable", "inconclusive"):
        return f"{noun} {'is' if count == 1 else 'are'} {verdict}" if is_verbose else verdict
    verb = verdict if count == 1 else verdict.removesuffix("s")
    return f"{noun} {verb} with theory" if is_verbose else verb
