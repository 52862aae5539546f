"""The choices that the C API's calls take."""

import enum


class Backend(enum.Enum):
    cuda = 0
    level_zero = 1
    host = 2
    sim = 3
    custom = 4


class MemoryKind(enum.Enum):
    device = 0
    host = 1
    write_combined = 2
    shared = 3
    read_only_shared = 4


class PauseMode(enum.Enum):
    """Whether a pause saves the live blocks in host memory, or lets them come back as zeros."""

    keep = 0
    drop = 1


class SnapshotDetail(enum.Enum):
    """With `counts`, a snapshot lists no blocks."""

    counts = 0
    blocks = 1
