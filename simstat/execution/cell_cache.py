"""The locations of a study's cells in the append logs of the cache."""

from simstat.cache import store
from simstat.cache.append_log import AppendLog, LogEntry
from simstat.execution.cell_result import CellResult
from simstat.planning.cell_plan import CellPlan
from simstat.planning.study_inputs import StudyInputs


class CellCache:
    """Opens each log of one study once, since indexing a log reads all its record headers."""

    def __init__(self, inputs: StudyInputs) -> None:
        self._inputs = inputs
        self._logs: dict[tuple[object, ...], AppendLog] = {}

    def open_log(self, namespace: store.CacheNamespace, *key: str | int | None) -> AppendLog:
        """Return the log for `key` in `namespace`. `key` must not depend on a cell."""
        if (namespace, *key) not in self._logs:
            directory = store.get_entry_path(namespace, *key)
            self._logs[namespace, *key] = AppendLog(directory, self._inputs.check_unchanged)
        return self._logs[namespace, *key]

    def get_result_entry(self, cell_plan: CellPlan) -> LogEntry:
        log = self.open_log("cells", cell_plan.source_key)
        return LogEntry(log.select_cell(cell_plan.data_key), cell_plan.cache_key)

    def read_result(self, cell_plan: CellPlan) -> CellResult | None:
        return self.get_result_entry(cell_plan).read_value()

    def get_probe_entry(self, cell_plan: CellPlan, role: str) -> LogEntry:
        """Return the entry of the `RoleProbe` of `role`, which is stored before any block."""
        role_key = self._inputs.source.roles[role].cache_key
        log = self.open_log("reads", "probes", role, role_key)
        return LogEntry(log.select_cell(cell_plan.data_key), role_key)
