"""Decides which generation of each user function's cached results a run may reuse.

A generation is accepted if a sample of its results, recomputed in a fresh process, equals the
stored one. Otherwise the study is planned again with the next generation, and at last with a new
one. Nothing is deleted, so reverting an unseen change restores its results.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import chdir
from dataclasses import dataclass
from functools import cached_property

from simstat.cache import runtime_dependencies as generations
from simstat.core.errors import abbreviate_names
from simstat.core.kind import DATA_ROLE, SUMMARY_ROLE, UserCode
from simstat.planning.plan import Plan, StudyPlan
from simstat.verification.history import History, Stamp, read_output_signatures
from simstat.verification.project_snapshot import ProjectSnapshot
from simstat.verification.recomputation import Recomputer
from simstat.verification.stored_work import Sample, draw_samples, list_entries

FAST_SECONDS = 1.0  # per study: samples that fit are recomputed at every run


def verify_plan(plan: Plan, replan: Callable[[], Plan], force: bool = False) -> Plan:
    """Return `plan`, or a result of `replan` whose cache keys lead only to verified results.

    With `force`, slow code is verified even if no file has changed.
    """
    verifiers: dict[str, _StudyVerifier] = {}
    with chdir(plan.directory):
        project = _Project(plan)
    while True:
        with chdir(plan.directory):
            outcomes = []
            for name, study in plan.studies.items():
                if study.inputs.source.user_code:
                    if name not in verifiers:
                        verifiers[name] = _StudyVerifier(project, History.load(study), force)
                    outcomes.append(verifiers[name].verify_study(study))
        if all(outcomes):
            return plan
        plan = replan()


def list_outputs(plan: Plan) -> set[str]:
    """Return the files that the user code of `plan` is known to write."""
    codes = (code for study in plan.studies.values() for code in study.inputs.source.user_code)
    return {name for code in codes for name in generations.load_generation(code).outputs}


class _Project:
    def __init__(self, plan: Plan) -> None:
        self.outputs, self._config_path = list_outputs(plan), plan.config_path
        # An edit to one of these changes a fingerprint or a key wherever it matters.
        self.known_inputs = {
            os.path.normpath(path) for s in plan.studies.values() for path in s.inputs.source.files
        }

    @cached_property
    def snapshot(self) -> ProjectSnapshot:
        return ProjectSnapshot.capture(self._config_path)

    def list_changed_files(self, stamp: Stamp) -> list[str]:
        return self.snapshot.list_changed_files(stamp.snapshot, self.outputs)


@dataclass
class _Candidate:
    """One generation of one function, with the sample of its results that the plan would reuse."""

    code: UserCode
    stamp: Stamp | None
    entry_keys: set[str]
    samples: list[Sample]
    has_unstamped_results: bool
    is_repeatable: bool
    is_due: bool = False


@dataclass
class _Rejection:
    code: UserCode
    reason: str
    mismatch: Sample | None


class _StudyVerifier:
    def __init__(self, project: _Project, history: History, force: bool) -> None:
        self._project, self._history, self._force = project, history, force
        self._recomputer = Recomputer()
        self._accepted_keys: set[str] = set()
        self._rejections: dict[str, list[_Rejection]] = defaultdict(list)  # by fingerprint
        self._empty_generations: dict[str, list[UserCode]] = defaultdict(list)  # likewise
        self._is_finished = False

    def verify_study(self, study: StudyPlan) -> bool:
        """Return whether every generation of `study` is accepted. If not, select others."""
        source = study.inputs.source
        if self._is_finished and self._accepted_keys >= {c.cache_key for c in source.user_code}:
            return True
        candidates = list(self._iter_candidates(study))
        self._mark_due(candidates, source.import_seconds)
        if self._recompute_due(study, candidates):  # the same input may affect slow code
            for candidate in candidates:
                candidate.is_due = candidate.is_repeatable
            self._recompute_due(study, candidates)
        self._is_finished = True
        for candidate in candidates:
            if candidate.code == source.roles.get(SUMMARY_ROLE) and not self._is_finished:
                break  # its results depend on all others
            if not self._evaluate_candidate(study, candidate):
                self._is_finished = False
                if candidate.code == source.roles.get(DATA_ROLE):  # all other results depend on it
                    break
        # After a mismatch the next run draws the same sample, so it cannot miss it.
        self._history.seed += self._is_finished and not any(self._rejections.values())
        self._history.save(study)
        return self._is_finished

    def _iter_candidates(self, study: StudyPlan) -> Iterator[_Candidate]:
        """Yield the generations that are not accepted yet, in the order of the data's flow."""
        entries_by_fingerprint, seed = list_entries(study), self._history.seed
        source = study.inputs.source
        for code in sorted(source.user_code, key=lambda c: c == source.roles.get(SUMMARY_ROLE)):
            entries = entries_by_fingerprint.pop(code.fingerprint, None)
            if entries is None or code.cache_key in self._accepted_keys:
                continue
            stamp = self._history.stamps.get(code.cache_key)
            stamped_keys = stamp.entry_keys if stamp else set()
            stamped = draw_samples([e for e in entries if e.key in stamped_keys], seed)
            unstamped = draw_samples([e for e in entries if e.key not in stamped_keys], seed)
            yield _Candidate(
                code,
                stamp,
                {entry.key for entry in entries},
                [*unstamped, *stamped],
                bool(unstamped),
                is_verifiable(study, code),
            )

    def _mark_due(self, candidates: list[_Candidate], import_seconds: float | None) -> None:
        """Mark the fastest candidates, and any whose inputs may have changed."""
        budget = -1.0 if import_seconds is None else FAST_SECONDS - import_seconds
        for candidate in sorted(candidates, key=lambda c: sum(s.seconds for s in c.samples)):
            if candidate.is_repeatable:
                budget -= sum(sample.seconds for sample in candidate.samples)
                is_fast = budget >= sum(sample.data_seconds for sample in candidate.samples)
                candidate.is_due = is_fast or self._force or self._may_have_changed(candidate)

    def _recompute_due(self, study: StudyPlan, candidates: list[_Candidate]) -> bool:
        """Compute the samples that are due. Return whether one differs from its stored value."""
        samples = [s for candidate in candidates if candidate.is_due for s in candidate.samples]
        self._recomputer.compute_samples(study.inputs, samples)
        return self._recomputer.find_mismatch(samples) is not None

    def _may_have_changed(self, candidate: _Candidate) -> bool:
        stamp, snapshot = candidate.stamp, self._project.snapshot
        return bool(
            stamp is None
            or stamp.is_rejected
            or candidate.has_unstamped_results
            or any(self._rejections.values())
            or snapshot.is_truncated
            or snapshot.environment != stamp.snapshot.environment
            or self._project.list_changed_files(stamp)
            or stamp.reread_outputs != read_output_signatures(candidate.code)
        )

    def _evaluate_candidate(self, study: StudyPlan, candidate: _Candidate) -> bool:
        """Accept `candidate`, or else select the next generation to try."""
        code, rejections = candidate.code, self._rejections[candidate.code.fingerprint]
        empty_generations = self._empty_generations[code.fingerprint]
        if rejection := self._find_rejection(candidate):
            rejections.append(rejection)
            if candidate.stamp:
                candidate.stamp.is_rejected = True
        elif candidate.samples:
            return self._accept_candidate(study, candidate)
        else:
            empty_generations.append(code)
        tried = {c.generation for c in (*empty_generations, *(r.code for r in rejections))}
        untried = (c for c in generations.iter_valid_generations(code) if c.generation not in tried)
        successor = next(untried, None) or self._choose_fallback(study, code)
        if successor.generation == code.generation and not candidate.samples:
            return self._accept_candidate(study, candidate)
        generations.select_generation(study.replay_command, successor)
        return False

    def _find_rejection(self, candidate: _Candidate) -> _Rejection | None:
        code, name = candidate.code, candidate.code.display_name
        if not candidate.samples:
            stamp = candidate.stamp  # if the calls were deleted, their aggregates may remain
            is_lost = stamp and stamp.is_finished and stamp.entry_keys & candidate.entry_keys
            reason = f"the stored results of {name} are missing"
            return _Rejection(code, reason, None) if is_lost else None
        if candidate.is_due and (mismatch := self._recomputer.find_mismatch(candidate.samples)):
            reason = f"{name} no longer gives its stored results, so something it uses has changed"
            return _Rejection(code, reason, mismatch)
        if candidate.is_repeatable:
            return None
        if candidate.stamp is None:
            return _Rejection(code, f"the stored results of {name} cannot be verified", None)
        changed = self._project.list_changed_files(candidate.stamp)
        if unexplained := [path for path in changed if path not in self._project.known_inputs]:
            reason = f"{abbreviate_names(unexplained)} changed, and {name} cannot be verified"
            return _Rejection(code, reason, None)
        return None

    def _choose_fallback(self, study: StudyPlan, code: UserCode) -> UserCode:
        """Return an empty generation, unless a mismatch was only that of unrepeatable code."""
        rejections = self._rejections[code.fingerprint]
        empty_generations = self._empty_generations[code.fingerprint]
        if rejections and (first := rejections[0]).mismatch:
            mismatch, first.mismatch = first.mismatch, None
            if not self._recomputer.is_repeatable(study.inputs, mismatch):
                generations.mark_unrepeatable(rejections.pop(0).code)
                return first.code
        successor = (
            empty_generations[0] if empty_generations else generations.create_generation(code)
        )
        if rejections:
            self._history.reasons[successor.cache_key] = rejections[0].reason
        return successor

    def _accept_candidate(self, study: StudyPlan, candidate: _Candidate) -> bool:
        code, stamp = candidate.code, candidate.stamp
        with generations.edit_generation(code) as generation:
            generation.variable_names = set(os.environ)
        if candidate.is_due and candidate.samples:
            generations.record_dependencies(code, self._recomputer.observations[code.fingerprint])
        is_skipped = stamp and candidate.samples and not candidate.is_due
        retained_keys = stamp.entry_keys if stamp and is_skipped else set()
        self._history.stamps[code.cache_key] = Stamp(
            self._project.snapshot,
            candidate.entry_keys | retained_keys,
            is_finished=bool(
                stamp and stamp.is_finished and candidate.entry_keys <= stamp.entry_keys
            ),
        )
        generations.select_generation(study.replay_command, code)
        self._accepted_keys.add(code.cache_key)
        return True


def is_verifiable(study: StudyPlan, code: UserCode) -> bool:
    """Return False if `code` is known not to be repeatable, or if it is a method of such data."""
    source = study.inputs.source
    is_method = any(code.fingerprint == method.fingerprint for method in source.methods.values())
    codes = [code, source.roles.get(DATA_ROLE)] if is_method else [code]
    return all(generations.load_generation(c).is_repeatable for c in codes if c)
