"""Settings of the C allocator for processes that handle one large buffer after another."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
"""Parameters of mallopt(3)."""
_LARGEST_KEPT_BLOCK = 32 << 20


def keep_freed_memory() -> None:
    """Has glibc reuse a slap's buffers. By default it returns them to the kernel, which clears new ones each time."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT_BLOCK)
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_KEPT_BLOCK)


def share_one_heap() -> None:
    """Has all threads allocate from one heap. By default many have their own, each keeping the most it ever held."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
