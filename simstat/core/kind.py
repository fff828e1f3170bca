"""The interface of a kind of study. Its package has these entry modules:

- `settings.py` defines `STUDIES`, a tuple of `Study` subclasses. Every run imports it, so
  it imports nothing heavier than pydantic and NumPy.
- `measures.py` defines `MEASURES`, a record for each measure that its rows may have.
- `simulation.py` defines `KIND`, a `Kind`. Workers import it, so it never imports
  Matplotlib, and imports pandas only inside `load_source`.
- `report/` defines `build_section(results: StudyResults) -> Section`.

All of them run in the config's directory, so a user's relative paths resolve as written.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from simstat.core.cell import Block, Cell, Method, MethodGroup
from simstat.core.hashing import hash_json
from simstat.core.rows import Accumulators, CellSummary, Row, TableParts
from simstat.core.values import BlockValues, CallResults

# An external dependency of user code, as (type, name). An example type is "file".
Dependency = tuple[str, str]

# The roles of user code other than methods: generating data, turning results into accumulators, and
# summarising a cell.
DATA_ROLE, SCORING_ROLE, SUMMARY_ROLE = "data", "scoring", "conclusion"


class SeedCall(NamedTuple):
    """A call in user code that sets a seed."""

    source_location: str
    is_from_rng: bool
    is_literal: bool  # it seeds a global generator with a constant


@dataclass(frozen=True)
class UserCode:
    """A user method, or the user functions of one role, with their dependencies."""

    references: tuple[str, ...]  # such as "file.py:name"
    components: tuple[tuple[str, str], ...]  # (name, hash) of each function, constant or library
    seed_calls: tuple[SeedCall, ...] = ()
    generation: str = ""  # identifies the state of what the code reads at run time

    @cached_property
    def fingerprint(self) -> str:
        return hash_json([component_hash for _, component_hash in self.components])

    @cached_property
    def cache_key(self) -> str:
        return hash_json(self.fingerprint, self.generation)

    @property
    def display_name(self) -> str:
        return " or ".join(f"{reference.rpartition(':')[2]}()" for reference in self.references)


@dataclass(frozen=True)
class Source:
    """The data and code loaded from user files, before any job and after each change."""

    content: Any  # picklable, and may be large; passed to the functions of `Kind`
    files: Mapping[str, str | None]  # path -> `hash_file`, for every input file
    content_hash: str  # a hash of the file contents that replications use, excluding code
    facts: Mapping[str, Any] = field(default_factory=dict)  # small, for planning and the report
    dependencies: Mapping[Dependency, str | None] = field(default_factory=dict)  # with their states
    # `simstat.usercode` adds to `dependencies`, and fills in the next five fields.
    methods: Mapping[str, UserCode] = field(default_factory=dict)  # user-defined, by name
    roles: Mapping[str, UserCode] = field(default_factory=dict)
    # The code of each shared step. A method's code includes that of its steps, so these have no
    # cached results and no generation of their own.
    steps: Mapping[str, UserCode] = field(default_factory=dict)
    imports: tuple[str, ...] = ()  # library modules that a process can preload
    import_seconds: float | None = None  # in the user's own files; None if all code is a library's
    # Called on each data set like a method, but not listed in any cell. A failure aborts the run.
    auxiliary_methods: tuple[Method, ...] = ()
    # For each role whose code runs inside a simulator: a function of a cell and `content` that
    # calls that code. Its value is cached, and is compared when the role is verified.
    probes: Mapping[str, Callable[[Cell, Any], Any]] = field(default_factory=dict)

    @property
    def user_code(self) -> list[UserCode]:
        return [*self.roles.values(), *self.methods.values()]

    def get_role_key(self, role: str) -> str | None:
        """Return the cache key of the code for `role`, or None if there is none."""
        return self.roles[role].cache_key if role in self.roles else None


@dataclass(frozen=True)
class CellCost:
    """The resource estimates of a cell, for job packing and limits.

    Of the estimates, only `block_size` affects results.
    """

    block_size: int  # replications per block; depends on data settings, never on methods
    seconds: float | None  # estimated time per replication; None if it depends on user code
    memory_bytes: float = 0.0  # peak usage of one block
    replications: int | None = None  # set if the data fix the count, as a user's table does
    batch_size: int | None = None  # replications per call of user code


@dataclass(frozen=True)
class CallSpec:
    """How a kind calls user methods, one replication at a time."""

    # Returns the data sets of a block, identical to the simulator's. None if `generate` creates
    # them.
    draw_datasets: Callable[[Block], Sequence[Any]] | None
    # Returns a method's function, which maps a data set and a generator to a scalar or a
    # fixed-shape array. In a batch it also takes `size`. `generate` is called in the same way, with
    # None as the data. So is a step. A function with steps gets their results by name, as `steps`.
    get_function: Callable[[Method], Callable[..., Any]]
    generate: Callable[..., Any] = lambda data, rng: None
    # Returns the name of a method's random stream. By default all methods share one, which reduces
    # the variance of their differences.
    get_stream_name: Callable[[Method], object] = lambda method: None
    # For other return types: maps a method, its result, its data and the batch size to dicts of
    # numbers.
    extract_values: Callable[[Method, Any, Any, int | None], Any] | None = None
    # The methods for which `extract_values` has called the scoring code, and which therefore depend
    # on it.
    scoring_dependents: set[Method] = field(default_factory=set)


@dataclass(frozen=True)
class ReplicationExport:
    """Hooks for a kind whose data also come from the user.

    Every replication is exported, and the cached calls do not depend on simstat's code.
    """

    # Returns the inputs of a method's calls in a cell, other than the cell's stream and the code.
    get_call_inputs: Callable[[Cell, Method], object]
    # Maps a block, the source content, the cell's details and the call results to one pyarrow.Table
    # per method, for replications/<study>.parquet.
    build_tables: Callable[
        [Block, Any, Mapping[str, TableParts], Callable[[Method], CallResults]], Sequence[Any]
    ]


# Yields the `BlockValues` of each method group, from one draw of the block's data. A group's values
# must not depend on which other groups are present. The last argument returns the call results of a
# user method.
Simulator = Callable[
    [Block, Sequence[MethodGroup], Callable[[Method], CallResults]], Iterable[BlockValues]
]


def group_separately(method: Method) -> object:
    """Return a group key that puts each method and level in its own method group."""
    return [method.name, method.settings]


def group_together(method: Method) -> object:
    """Return a group key that puts all methods in one method group."""
    return None


@dataclass(frozen=True)
class Kind:
    """The simulation hooks of a kind of study."""

    # Called once per cell and job, with `Source.content`.
    create_simulator: Callable[[Cell, Any], Simulator]
    # Receives the source content, each group's merged accumulators and all their rows. Adds theory
    # and details.
    summarise_cell: Callable[
        [Cell, Any, Mapping[MethodGroup, Accumulators], Sequence[Row]], CellSummary
    ]
    # Receives `Study.get_source_spec()`, in a separate process. May raise `SettingsError` or
    # `SimstatError`.
    load_source: Callable[[Mapping[str, Any]], Source] | None = None
    # Methods for which this returns equal JSON values form one method group.
    get_group_key: Callable[[Method], object] = group_separately
    # Required for the methods in `Source.methods`.
    create_call_spec: Callable[[Cell, Any], CallSpec] | None = None
    replication_export: ReplicationExport | None = None
