"""The library's failures, as exceptions."""

import enum


class ErrorCode(enum.Enum):
    invalid_argument = 1
    invalid_pointer = 2
    unavailable = 3
    unsupported = 4
    driver = 5
    unknown = 7


class Error(RuntimeError):
    """Every failure but a lack of memory. A call that is refused changes nothing."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[1])


class OutOfMemory(MemoryError):
    """A request that cannot be met. The message says what would help, and the pool stays usable."""
