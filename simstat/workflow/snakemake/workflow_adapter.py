"""A read-only adapter over Snakemake's mostly undocumented `workflow` object.

test_workflow_adapter.py checks each property against a real Snakemake.
"""

from dataclasses import dataclass
from os.path import normpath
from pathlib import Path
from typing import Any

from snakemake.io import is_callable


@dataclass(frozen=True)
class SnakemakeAdapter:
    workflow: Any

    @property
    def is_top_level(self) -> bool:
        """Whether the current Snakefile is the entry point, not an include or a module."""
        return len(self.workflow.included_stack) == 1

    @property
    def is_module(self) -> bool:
        return not self.workflow.modifier.is_main_snakefile()

    @property
    def prefix(self) -> Path:
        """The `prefix:` of a module's paths."""
        return Path(self.workflow.modifier.path_modifier.replace_prefix("name")).parent

    @property
    def is_main_process(self) -> bool:
        """False in a cluster job, which parses the Snakefile again in its own process."""
        return self.workflow.is_main_process

    @property
    def config_files(self) -> list[Path]:
        return [Path(name) for name in self.workflow.overwrite_configfiles or ()]

    @property
    def config_overrides(self) -> dict[str, Any]:
        """The values of --config, as Snakemake parsed them."""
        return dict(self.workflow.config_settings.config)

    @property
    def config_arguments(self) -> list[str]:
        """The KEY=VALUE arguments of --config, unparsed."""
        return list(self.workflow.config_settings.config_args)

    def resolve_rule_name(self, rule: str) -> str:
        """Return the name of `rule` in the workflow that imports this module."""
        return self.workflow.modifier.modify_rulename(rule)

    # The remaining members are valid only once DAG construction has started.

    @property
    def slot_count(self) -> int:
        """The maximum number of concurrent jobs."""
        settings = self.workflow.resource_settings
        return settings.nodes or settings.cores or 1

    @property
    def is_cluster(self) -> bool:
        return self.workflow.non_local_exec

    @property
    def status_check_interval(self) -> float:
        return self.workflow.remote_execution_settings.seconds_between_status_checks

    def is_required(self, path: Path) -> bool:
        """Return whether the targets depend on `path` through the rules' static inputs.

        The DAG cannot be queried while it is being built.
        """
        inputs = {
            normpath(name): [normpath(f) for f in rule.input if not is_callable(f)]
            for rule in self.workflow.rules
            for name in (rule.name, *rule.output)
        }
        targets = self.workflow.dag_settings.targets or [self.workflow.default_target]
        visited: set[str] = set()
        frontier = set(map(normpath, targets))
        while frontier:
            visited |= frontier
            frontier = {
                prerequisite for name in frontier for prerequisite in inputs.get(name, ())
            } - visited
        return normpath(path) in visited

    def is_forced(self, rule: str) -> bool:
        settings = self.workflow.dag_settings
        return settings.forceall or rule in settings.forcerun
