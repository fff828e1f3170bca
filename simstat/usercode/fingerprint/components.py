"""Fingerprints each component of a study's user code: every method and every role."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from simstat.core.hashing import hash_file
from simstat.core.kind import DATA_ROLE, SCORING_ROLE, SUMMARY_ROLE, Source, UserCode
from simstat.usercode import loading
from simstat.usercode.fingerprint import syntax
from simstat.usercode.fingerprint.dependency_graph import DependencyHasher, get_source
from simstat.usercode.libraries import list_preloadable_modules
from simstat.usercode.loading import LOADED_CODE, get_reference_file, resolve_reference
from simstat.usercode.rng.duplicate_detection import iter_seed_calls
from simstat.usercode.tracing.audit_hooks import TRACER
from simstat.usercode.tracing.dependency_state import (
    DependencyStates,
    StateReader,
    describe_dependency,
)


def attach_user_code(
    source: Source | None,
    methods: Mapping[str, str],
    data: Sequence[str] = (),
    scoring: Sequence[str] = (),
    conclusion: Sequence[str] = (),
    formulas: Sequence[str] = (),
    steps: Mapping[str, str] = {},
    step_names: Mapping[str, Sequence[str]] = {},
) -> Source:
    """Return `source` with the fingerprints and dependencies of the referenced user code.

    Each function is a reference for `resolve_reference`, and `methods` maps names to them.
    An edit to `data` reruns every method, one to `scoring` aggregates the cached results
    again, and one to `conclusion` only summarises the cells again. `formulas` are model
    formulas from the config, which may name the code's globals. `steps` maps the names of
    shared steps to references, and `step_names` lists all that each method depends on.
    """
    source = source or Source(None, {}, "")
    roles = {DATA_ROLE: data, SCORING_ROLE: scoring, SUMMARY_ROLE: conclusion}
    references = [*data, *scoring, *conclusion, *methods.values(), *steps.values()]
    if not references:
        return source
    for reference in references:
        resolve_reference(reference)
    loading.check_shadowed_modules()
    states = StateReader()
    links = [("link", file) for file in map(get_reference_file, references) if file]
    dependencies = {link: states.read_state(link) for link in links}

    def fingerprint_code(references: Sequence[str]) -> UserCode:
        hasher = hash_references(references, formulas)
        libraries = {d: states.read_state(d) for d in {*hasher.dependencies, ("library", "numpy")}}
        dependencies.update(libraries)
        python_version = "Python", "{}.{}".format(*sys.version_info)
        components = *hasher.components, *_to_components(libraries), python_version
        return UserCode(tuple(references), components, tuple(iter_seed_calls(hasher.code_objects)))

    method_code = {
        name: fingerprint_code([reference, *(steps[step] for step in step_names.get(name, ()))])
        for name, reference in methods.items()
    }
    step_code = {name: fingerprint_code([reference]) for name, reference in steps.items()}
    role_code = {
        role: fingerprint_code(list(dict.fromkeys(role_references)))
        for role, role_references in roles.items()
        if role_references
    }
    dependencies |= _collect_import_dependencies(LOADED_CODE.modules)
    files = {path: hash_file(path) for type_, path in dependencies if type_ in ("file", "code")}
    return replace(
        source,
        files={**files, **source.files},
        dependencies={
            **source.dependencies,
            **{d: state for d, state in dependencies.items() if d[0] != "file"},
        },
        methods=method_code,
        roles=role_code,
        steps=step_code,
        imports=list_preloadable_modules(),
        import_seconds=LOADED_CODE.import_seconds if LOADED_CODE.modules else None,
    )


def hash_references(references: Sequence[str], formulas: Sequence[str] = ()) -> DependencyHasher:
    """Return a `DependencyHasher` that has hashed `references` and the effects of their import."""
    hasher, entry_files = DependencyHasher(formulas), []
    for reference in references:
        file = get_reference_file(reference)
        namespace = vars(loading.load_module(file)) if file else {}
        entry_files += [namespace["__file__"]] if file else []
        name = re.split("[:.]", reference)[-1]
        hasher.add_component(namespace, name, resolve_reference(reference))
    imported = _collect_import_dependencies(
        [*entry_files, *(code.co_filename for code in hasher.code_objects)]
    )
    # Values do not capture a memoised result or an unknown effect, so what the imports read counts.
    has_effects = hasher.has_memoisation
    for namespace, name in list(hasher.wrapped_globals):
        if statements := list(syntax.iter_bindings(get_source(namespace), name)):
            hasher.add_statements(namespace, statements)
    for file in (str(Path(path).absolute()) for type_, path in imported if type_ == "code"):
        namespace = vars(LOADED_CODE.modules[file]) if file in LOADED_CODE.modules else {}
        if statements := list(syntax.iter_unknown_effects(get_source(namespace), namespace)):
            hasher.add_statements(namespace, statements)
            has_effects = True
    hashed_types = {"package", "code", "library"} if hasher.is_opaque else {"package"}
    if has_effects or hasher.is_opaque:
        hashed_types |= {"file", "presence", "pattern", "variable"}
    if any(file.endswith(loading.R_SUFFIXES) for file in entry_files):
        hashed_types.add("variable")
    hasher.components += _to_components({d: s for d, s in imported.items() if d[0] in hashed_types})
    return hasher


def _to_components(states: DependencyStates) -> list[tuple[str, str]]:
    return [(describe_dependency(d), str(states[d])) for d in sorted(states)]


def _collect_import_dependencies(files: Iterable[str]) -> DependencyStates:
    return {d: s for file in files for d, s in TRACER.import_dependencies.get(file, {}).items()}
