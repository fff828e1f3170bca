"""A random stream for each function and replication, for every generator that it may use.

A stream's name is the key of a counter-based generator, and call i takes the four 64-bit
words at counter i. They seed every generator, so any replication can be reproduced alone.
"""

import ctypes
import os
import pickle
import random
import sys
from collections.abc import Callable, Collection, Iterator, Sequence, Set
from contextlib import contextmanager
from functools import cache
from typing import Any, ClassVar

import numpy as np
import numpy.random  # NumPy imports it lazily, and `isolate_rng_state` needs it during imports
from numpy.random.bit_generator import ISpawnableSeedSequence

from simstat.core.cell import Array
from simstat.usercode.tracing.audit_hooks import patch_attribute

GENERATOR_TYPES = (np.random.Generator, np.random.RandomState, random.Random)
_STATE_COPYING_NAMES = {"get_state", "getstate", "deepcopy", "get_bit_generator"}
_COUNTER = np.random.Philox(0)  # shared, since each batch sets its whole state
_COUNTER_STATE = _COUNTER.state
_UNSEEDED_WORDS = np.zeros(4, np.uint64)


def patch_entropy_source() -> Any:
    """Make a bare `np.random.default_rng()` take its seed from the global `random` state."""
    return patch_attribute(numpy.random.bit_generator, "randbits", random.getrandbits)


@contextmanager
def isolate_rng_state(use_fixed_seed: bool) -> Iterator[None]:
    """Restore the global random states on exit, so that an import advances no stream.

    With `use_fixed_seed`, values drawn at import, such as a fixed design, are identical in
    every process.
    """
    states = random.getstate(), np.random.get_state()
    try:
        if use_fixed_seed:
            np.random.seed(0)
            random.seed(0)
            with patch_entropy_source():
                yield
        else:
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


class _CallSeedSequence(ISpawnableSeedSequence):
    """A seed sequence that makes `rng.spawn` depend only on the replication."""

    seed_words: Array = _UNSEEDED_WORDS
    spawn_count = 0

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Array:
        if self.seed_words is _UNSEEDED_WORDS:  # `seed_call` replaces this state before any draw
            return np.zeros(n_words, dtype)
        return np.random.SeedSequence(self.seed_words.tolist()).generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> list[Any]:
        first, self.spawn_count = self.spawn_count, self.spawn_count + n_children
        keys = range(first, self.spawn_count)
        return [np.random.SeedSequence(self.seed_words.tolist(), spawn_key=(key,)) for key in keys]


class GlobalRng:
    """A generator other than `rng`: a module's global state, or one created at import."""

    def __init__(self, generator: Any, index: int) -> None:
        self.generator, self.index = generator, index

    def set_seed(self, seed_words: Array) -> None:
        # With a 32-bit seed, two of 100,000 replications would collide in most studies.
        generator, index = self.generator, self.index
        if isinstance(generator, np.random.Generator):
            seeded = type(generator.bit_generator)([*seed_words.tolist(), index])
            generator.bit_generator.state = seeded.state
        elif generator is random or isinstance(generator, random.Random):
            generator.seed(int.from_bytes(seed_words.tobytes() + index.to_bytes(4), "little"))
        else:
            generator.seed([*seed_words.view(np.uint32).tolist(), index])

    def get_state(self) -> object:
        generator = self.generator
        if isinstance(generator, np.random.Generator):
            return pickle.dumps(generator.bit_generator.state)
        if generator is random or isinstance(generator, random.Random):
            return generator.getstate()
        state = generator.get_state(legacy=False)
        return state["has_gauss"], *(np.asarray(v).tobytes() for v in state["state"].values())


class _NumPyGlobalRng(GlobalRng):
    """NumPy's global state.

    `np.random.seed` takes longer than a fast replication, so the Mersenne Twister's 624
    words and its position are written directly.
    """

    def __init__(self) -> None:
        super().__init__(np.random, 0)
        self._twister, self._key_generator = np.random.MT19937(0), np.random.SFC64(0)
        self._key_generator_state = self._key_generator.state
        memory = (ctypes.c_uint32 * 625).from_address(self._twister.ctypes.state_address)
        state_words = np.ctypeslib.as_array(memory)
        self._state_words = state_words
        self._key, self._position = state_words[:624].view(np.uint64), state_words[624:]

    def set_seed(self, seed_words: Array) -> None:
        # reversed, to differ from the stream of `rng`.
        self._key_generator_state["state"]["state"] = seed_words[::-1]
        self._key_generator.state = self._key_generator_state
        self._key[:], self._position[0] = self._key_generator.random_raw(312), 0
        self.generator.set_bit_generator(self._twister)  # also discards the cached normal variate

    def get_state(self) -> object:
        return self.generator.get_bit_generator(), self._state_words.tobytes()


_get_numpy_rng = cache(_NumPyGlobalRng)


@cache
def _compile_numba_seeder() -> Callable[[int], None]:
    import numba

    def set_seed(value: int) -> None:
        np.random.seed(value)
        random.seed(value ^ 0x5A5A5A5A)

    return numba.njit(set_seed)


def _get_torch_seeder() -> Callable[[int], None]:
    return sys.modules["torch"].default_generator.manual_seed


class RandomStreams:
    """The random streams of one function in one cell.

    Seeding a global generator costs more than a fast call. So only those that the function
    is known to use are seeded for every call, and `finish_batch` detects use of the others.
    The global states of Numba and PyTorch are seeded whenever the function may use them.
    """

    active: ClassVar[RandomStreams | None] = None

    def __init__(
        self, name: str, generators: Sequence[Any], libraries: Collection[str], code_names: Set[str]
    ) -> None:
        """Create the streams for the hexadecimal key `name`.

        `generators` and `libraries` are the function's dependencies, and `code_names` are
        the names in its bytecode.
        """
        self._key = np.array(divmod(int(name, 16), 2**64)[::-1], np.uint64)
        self._seed_sequence = _CallSeedSequence()
        self._bit_generator = np.random.SFC64(self._seed_sequence)  # type: ignore[arg-type]
        self.rng, self._state = np.random.Generator(self._bit_generator), self._bit_generator.state
        self._global_rngs = [
            _get_numpy_rng(),
            *(GlobalRng(s, i) for i, s in enumerate((random, *generators), 1)),
        ]
        # Copying a generator's state does not advance it, so that use cannot be detected.
        self._used_rngs = self._global_rngs[0 if code_names & _STATE_COPYING_NAMES else 2 :]
        self._unused_states: dict[GlobalRng, object] = {}
        self._seeders = [_get_torch_seeder()] if "torch" in libraries else []
        self._seeders += (
            [_compile_numba_seeder()] if "numba" in libraries and "random" in code_names else []
        )
        self._fork_count = 0
        self._previous: RandomStreams | None = None

    def begin_batch(self, first_index: int, count: int) -> Array:
        """Start `count` calls at `first_index`. Return their seeds, of shape (count, 4)."""
        _COUNTER_STATE["state"]["key"] = self._key
        _COUNTER_STATE["state"]["counter"][0] = first_index
        _COUNTER.state = _COUNTER_STATE
        seeds = _COUNTER.random_raw(4 * count).reshape(count, 4)
        unused = [
            global_rng for global_rng in self._global_rngs if global_rng not in self._used_rngs
        ]
        for global_rng in unused:
            global_rng.set_seed(seeds[0])
        self._unused_states = {global_rng: global_rng.get_state() for global_rng in unused}
        self._previous, RandomStreams.active = RandomStreams.active, self
        return seeds

    def seed_call(self, seed_words: Array) -> None:
        """Seed `rng` and the used global generators from one call's `seed_words`."""
        self._state["state"]["state"] = self._seed_sequence.seed_words = seed_words
        self._bit_generator.state = self._state
        self._seed_sequence.spawn_count = self._fork_count = 0
        for global_rng in self._used_rngs:
            global_rng.set_seed(seed_words)
        for seeder in self._seeders:
            seeder(int(seed_words[0]) >> 32)

    def finish_batch(self) -> bool:
        """End a batch. Return whether it used a generator seeded only for its first call."""
        advanced = [
            global_rng
            for global_rng, state in self._unused_states.items()
            if global_rng.get_state() != state
        ]
        self._used_rngs += advanced
        RandomStreams.active = self._previous
        return bool(advanced)

    def was_rng_used(self) -> bool:
        """Return whether the last call used `rng`, whose fourth state word counts draws."""
        has_advanced = (
            self._bit_generator.state["state"]["state"][3] != self._seed_sequence.seed_words[3]
        )
        return bool(has_advanced or self._seed_sequence.spawn_count)

    def _reseed_after_fork(self) -> None:
        key = [*self._seed_sequence.seed_words.tolist(), self._fork_count]
        self._used_rngs = self._global_rngs
        self.seed_call(np.random.SeedSequence(key).generate_state(4, np.uint64))


def _count_fork() -> None:
    if RandomStreams.active:
        RandomStreams.active._fork_count += 1


def _seed_forked_child() -> None:
    if RandomStreams.active:
        RandomStreams.active._reseed_after_fork()
    else:
        np.random.seed(np.frombuffer(os.urandom(16), np.uint32))


@cache
def register_fork_reseeding() -> None:
    """Reseed after each fork, since a child would otherwise repeat its siblings' draws."""
    os.register_at_fork(before=_count_fork, after_in_child=_seed_forked_child)
