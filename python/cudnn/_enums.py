"""What the enums of the extension module derive from."""

from __future__ import annotations

import enum

_UNNAMED = 100000  # A knob or a note of cuDNN's that has no name here is this plus its number there.


class Member(enum.Enum):
    __hash__ = object.__hash__  # Members are single objects, and Enum's own hash is a call into Python.

    def __index__(self) -> int:
        return int(self._value_)

    def __repr__(self) -> str:
        return f"{type(self).__name__}.{self._name_}"

    @classmethod
    def _missing_(cls, value: object) -> enum.Enum | None:
        if not isinstance(value, int) or value < _UNNAMED:
            return None
        made = object.__new__(cls)
        made._name_, made._value_ = str(value), value
        return cls._value2member_map_.setdefault(value, made)
