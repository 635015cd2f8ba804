"""Packs: several small files in one object, because a request to the store costs more than its bytes do.

A pack starts with a line of JSON that lists the sizes of its members, whose bytes follow. Keys say the rest:

    KEY.pack3               a pack of three members
    KEY.pack3-4120-977      its member of 977 bytes that starts at byte 4120

Rows name members. When a member is deleted, each of the others becomes an object under its own key, and the pack goes.
So a member's key never changes, and a reader that misses the pack finds the member's own object.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

MAX_BYTES = 16 << 20
MAX_MEMBERS = 128
INDEX_BYTES = 2048
"""The first line of any pack fits in so many bytes."""

PACK_KEY = r"^.*\.pack(\d+)$"
MEMBER_KEY = r"^(.*\.pack\d+)-(\d+)-(\d+)$"
"""These two patterns serve both Python and Postgres."""


class Member(NamedTuple):
    pack: str
    start: int
    size: int

    @property
    def key(self) -> str:
        return f"{self.pack}-{self.start}-{self.size}"

    @property
    def end(self) -> int:
        return self.start + self.size


def member_of(key: str) -> Member | None:
    """The member that a key names, or None for the key of an ordinary object."""
    found = re.match(MEMBER_KEY, key)
    return Member(found[1], int(found[2]), int(found[3])) if found else None


def member_count(pack: str) -> int:
    return int(pack.rpartition(".pack")[2])


def build(key: str, contents: Sequence[bytes]) -> tuple[bytes, list[Member]]:
    """A pack that is named after `key`, and its members in the order of `contents`."""
    index = json.dumps([len(content) for content in contents]).encode() + b"\n"
    return b"".join([index, *contents]), members(f"{key}.pack{len(contents)}", index)


def members(pack: str, head: bytes) -> list[Member]:
    """A pack's members, from its first bytes."""
    index, _, _ = head.partition(b"\n")
    sizes = json.loads(index)
    starts = accumulate(sizes, initial=len(index) + 1)
    return [Member(pack, start, size) for start, size in zip(starts, sizes, strict=False)]


def divide(sizes: dict[str, int]) -> Iterator[list[str]]:
    """The keys in groups, each of which fits in one pack."""
    group: list[str] = []
    total = 0
    for key, size in sizes.items():
        if group and (total + size > MAX_BYTES or len(group) == MAX_MEMBERS):
            yield group
            group, total = [], 0
        group.append(key)
        total += size
    if group:
        yield group


def adjacent(wanted: Iterable[Member]) -> list[list[Member]]:
    """The members in runs that lie end to end in one pack, so that one request can read each run."""
    runs: list[list[Member]] = []
    for member in sorted(wanted):
        if runs and (runs[-1][-1].pack, runs[-1][-1].end) == (member.pack, member.start):
            runs[-1].append(member)
        else:
            runs.append([member])
    return runs
