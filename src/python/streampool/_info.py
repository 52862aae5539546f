"""What the library's queries give."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from streampool._enums import MemoryKind

if TYPE_CHECKING:
    from streampool._native import Device, Pool


@dataclass(frozen=True)
class BackendInfo:
    device_count: int
    detail: str
    """The driver or memory source in use; with no devices, the reason."""


@dataclass(frozen=True)
class MemoryInfo:
    free_bytes: int
    total_bytes: int


@dataclass(frozen=True)
class PointerInfo:
    kind: MemoryKind
    base: int
    size: int
    """As asked for."""
    device: Device | None
    """None for the two host kinds."""
    pool: Pool | None
    """None for a mapping or an import."""


@dataclass(frozen=True)
class LegacyIpcHandle:
    bytes: bytes
    """A CUipcMemHandle."""
    offset: int
    """Of the pointer, from the address that opening gives."""
