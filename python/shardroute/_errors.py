"""The exceptions that Python has no class for."""


class CapacityError(RuntimeError):
    """A bucket that a capacity had shrunk overflowed. The world stays usable."""


class UnavailableError(RuntimeError):
    """The backend is not part of this build, or the machine lacks what it needs."""


class AbortedError(RuntimeError):
    """A time-out, a transport error, or a rank that has left. Every later call fails too."""


_BY_STATUS_CODE: dict[int, type[Exception]] = {
    1: ValueError,
    2: IndexError,
    3: MemoryError,
    4: UnavailableError,
    5: AbortedError,
    6: CapacityError,
}


def from_status(code: int, message: bytes) -> Exception:
    return _BY_STATUS_CODE[code](message.decode(errors="backslashreplace"))
