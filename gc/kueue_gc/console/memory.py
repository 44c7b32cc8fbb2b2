"""Keeps a long-running process from holding on to the memory that its threads have freed."""

import ctypes
import platform

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
_LARGE_BLOCK = 128 * 1024


def share_freed_memory() -> None:
    """Left alone, glibc keeps each thread's freed memory for that thread, such as a list's pages or a query's rows.

    Call this before any thread starts.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK)
        libc.mallopt(_M_ARENA_MAX, 1)
