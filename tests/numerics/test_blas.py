import ctypes

import numba
import numpy as np
import pytest

from simstat.numerics.compiler import blas


@pytest.mark.parametrize("integer_type", [ctypes.c_int32, ctypes.c_int64])
def test_lp64_and_ilp64_routines_read_the_same_integers(monkeypatch, integer_type):
    received = []

    @ctypes.CFUNCTYPE(None, *[ctypes.POINTER(integer_type)] * 3)
    def callback(*pointers):
        received.extend(pointer[0] for pointer in pointers)

    address = ctypes.cast(callback, ctypes.c_void_p).value
    monkeypatch.setattr(blas, "get_cython_function_address", lambda module, name: address)
    routine = blas.bind_fortran_routine("blas", f"mock_{integer_type.__name__}")
    numba.njit(lambda a, b, c: routine(a, b, c))(3, np.int32(-1), 2**31 - 1)
    assert received == [3, -1, 2**31 - 1]


def test_integer_arrays_are_rejected():
    routine = blas.bind_fortran_routine("lapack", "dgetrf")
    with pytest.raises(numba.TypingError, match="integer width"):
        numba.njit(lambda pivots: routine(pivots))(np.zeros(2, np.int32))
