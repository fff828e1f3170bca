"""Explains what will be rerun and why, from a snapshot of the code behind the last results."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from simstat.cache import runtime_dependencies, store
from simstat.cache.source_hash import hash_kind_code
from simstat.core.cell import Method
from simstat.core.errors import abbreviate_names
from simstat.core.kind import DATA_ROLE, Source, UserCode
from simstat.execution.job_packing import iter_block_runners
from simstat.planning.plan import StudyPlan
from simstat.studies import registry
from simstat.usercode.tracing.dependency_state import StateReader, describe_dependency
from simstat.verification.history import History
from simstat.verification.verifier import is_verifiable

_NEW_METHOD, _NEW_SETTINGS = "it is new", "the config asks for more replications or new settings"


class _Snapshot(NamedTuple):
    source: Source
    method_names: list[str]
    kind_hash: str | None  # None if the cached calls do not depend on simstat's code


def get_snapshot_path(study: StudyPlan) -> Path:
    return store.get_entry_path("reads", "snapshot", study.replay_command)


def _take_snapshot(study: StudyPlan) -> _Snapshot:
    kind_package = study.inputs.kind_package
    is_independent = registry.load_kind(kind_package).replication_export
    return _Snapshot(
        replace(study.inputs.source, facts={}, probes={}),
        list(dict.fromkeys(method.name for cell in study.cells for method in cell.methods)),
        None if is_independent else hash_kind_code(kind_package),
    )


def save_snapshot(study: StudyPlan) -> None:
    """Store the current source, method names and code hash of `study`."""
    store.write_entry(get_snapshot_path(study), _take_snapshot(study))


def describe_reruns(
    study: StudyPlan, missing_counts: Iterable[Mapping[Method, int]], changes_only: bool = False
) -> Iterator[str]:
    """Yield what will run and why, given each cell's uncached replications by method.

    With `changes_only`, omit the work that is new and so replaces none.
    """
    reasons, role_reasons = _explain_reruns(study)
    totals: Counter[str] = Counter()
    if changes_only:
        reasons = {k: v for k, v in reasons.items() if v not in (_NEW_METHOD, _NEW_SETTINGS)}
    for counts in missing_counts if reasons else ():
        for method, count in counts.items():
            totals[method.name] += count
    names_by_reason: dict[tuple[int, str], list[str]] = defaultdict(list)
    for name in (name for name, total in totals.items() if total and name in reasons):
        names_by_reason[totals[name], reasons[name]].append(name)
    for (total, reason), names in names_by_reason.items():
        count_text = f"{total:,} replication{'s' * (total != 1)}{' each' * (len(names) > 1)}"
        yield f"will run {', '.join(names)}: {count_text}, since {reason}"
    yield from (f"will compute the measures again, since {reason}" for reason in role_reasons)
    codes = {code.display_name: code for code in study.inputs.source.user_code}
    if unverifiable := [name for name, code in codes.items() if not is_verifiable(study, code)]:
        yield (
            f"cannot verify the stored results of {abbreviate_names(unverifiable)}, which are not "
            "repeatable. They are run again when another file of the project changes"
        )


def list_rerun_messages(studies: Iterable[StudyPlan]) -> list[str]:
    """Return the sentences with which a run announces what it discards of user code's results."""
    return [
        f"{study.name}: {line}."
        for study in studies
        if study.inputs.source.user_code
        for line in describe_reruns(study, _iter_missing_counts(study), changes_only=True)
    ]


def _iter_missing_counts(study: StudyPlan) -> Iterator[Mapping[Method, int]]:
    yield from (runner.count_missing() for runner in iter_block_runners(study))


def _explain_reruns(study: StudyPlan) -> tuple[dict[str, str], list[str]]:
    """Return the reason for each method's cache misses, and those for scoring or summarising."""
    verification_reasons = History.load(study).reasons
    if (old := store.read_entry(get_snapshot_path(study))) is None and not verification_reasons:
        return {}, []
    new = _take_snapshot(study)
    old, source = old or new, new.source

    def explain_changes(changes: list[str], *codes: UserCode | None) -> str | None:
        found = (verification_reasons.get(code.cache_key) for code in codes if code)
        return (
            f"{abbreviate_names(changes)} changed" if changes else next(filter(None, found), None)
        )

    data_code = source.roles.get(DATA_ROLE)
    shared_changes = _list_code_changes(old.source.roles.get(DATA_ROLE), data_code)
    if old.source.content_hash != source.content_hash:
        edited = (
            path for path, state in source.files.items() if old.source.files.get(path) != state
        )
        data_paths = [path for path in edited if ("code", path) not in source.dependencies]
        shared_changes += data_paths or ["its input"]
    if new.kind_hash != old.kind_hash:
        shared_changes.append("simstat or a library that it uses")
    reasons = dict.fromkeys(new.method_names, _NEW_METHOD)
    for name in set(new.method_names) & set(old.method_names):
        code = source.methods.get(name)
        changes = [*shared_changes, *_list_code_changes(old.source.methods.get(name), code)]
        reasons[name] = explain_changes(changes, data_code, code) or _NEW_SETTINGS
    role_reasons = (
        explain_changes(_list_code_changes(old.source.roles.get(role), code), code)
        for role, code in source.roles.items()
        if role != DATA_ROLE
    )
    return reasons, [r for r in dict.fromkeys(role_reasons) if r and r not in reasons.values()]


def _list_code_changes(old_code: UserCode | None, new_code: UserCode | None) -> list[str]:
    if old_code is None or new_code is None or old_code.cache_key == new_code.cache_key:
        return []
    if old_code.fingerprint == new_code.fingerprint:
        dependencies = runtime_dependencies.load_generation(old_code).dependencies
        return list(map(describe_dependency, StateReader().find_changed(dependencies)))
    old_components, new_components = Counter(old_code.components), Counter(new_code.components)
    changed = new_components - old_components or old_components - new_components
    return [name for name, _ in changed or new_code.components[:1]]
