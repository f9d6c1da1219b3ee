"""cuDNN handles, and the GPUs that they belong to."""

from __future__ import annotations

import dataclasses
import threading

from .. import _compiled_module as native


def _device_attribute(number: int, meaning: str) -> property:
    """`number` is a cudaDeviceAttr."""
    return property(lambda self: native._device_attribute(self.ordinal, number), doc=meaning)


@dataclasses.dataclass(frozen=True)
class DeviceInfo:
    """A GPU of this machine, by its CUDA device number."""

    ordinal: int

    sm_count = _device_attribute(16, "The number of multiprocessors.")
    l2_cache_bytes = _device_attribute(38, "The size of the L2 cache.")
    shared_memory_per_multiprocessor = _device_attribute(81, "In bytes.")
    shared_memory_per_block_optin = _device_attribute(97, "The most bytes that a kernel can ask for.")

    @property
    def device_name(self) -> str:
        """The name of the product."""
        return native._device_name_and_memory(self.ordinal)[0]

    @property
    def total_memory(self) -> int:
        """In bytes."""
        return native._device_name_and_memory(self.ordinal)[1]

    @property
    def compute_capability(self) -> tuple[int, int]:
        """(major, minor)."""
        return native._device_attribute(self.ordinal, 75), native._device_attribute(self.ordinal, 76)

    @property
    def sm_version(self) -> int:
        """10 * major + minor."""
        major, minor = self.compute_capability
        return 10 * major + minor


class Handle(int):
    """A cudnnHandle_t. It is an int too, but only the object knows when it has been destroyed.

    `create_handle` makes one. The constructor wraps a handle of device `ordinal`, by default the current one, that
    another library made, and sets its stream if one is given.
    """

    backend_handle: int | None  # None after destroy_handle.
    _ordinal: int

    def __new__(cls, backend_handle: int, ordinal: int | None = None, stream: int | None = None) -> Handle:
        address = native._handle_address(backend_handle)
        self = super().__new__(cls, address)
        self.backend_handle = address
        self._ordinal = native._current_device() if ordinal is None else ordinal
        if stream is not None:
            native.set_stream(self, stream)
        return self

    def __copy__(self) -> Handle:
        return self  # A copy would outlive destroy_handle.

    def __deepcopy__(self, memo: object) -> Handle:
        return self

    @property
    def stream(self) -> int:
        """The CUDA stream that its work goes to."""
        return native.get_stream(self)

    @property
    def device(self) -> DeviceInfo:
        """The GPU that it was made for."""
        return DeviceInfo(self._ordinal)


_live: dict[int, Handle] = {}
_destroyed: set[int] = set()  # Addresses, which a later handle may get again.
_lock = threading.RLock()  # A finalizer may destroy one handle in the middle of destroying another.


def _tracked(handle: int | None) -> int | None:
    """The Handle whose address a plain int is, if there is one, since that knows when it is destroyed."""
    return _live.get(handle, handle) if type(handle) is int else handle


def create_handle() -> Handle:
    """A cuDNN handle for the current device."""
    with _lock:
        handle = Handle(native._create_handle())
        _live[int(handle)] = handle
        _destroyed.discard(handle)
    return handle


def destroy_handle(handle: int) -> None:
    """Frees a handle. Using the Handle again, also through a graph that was made with it, is a ValueError."""
    with _lock:
        address = native._handle_address(handle)
        if address in _destroyed:
            raise ValueError(f"the handle {address:#x} was destroyed already")
        _destroyed.add(address)
        for alias in (handle, _live.pop(address, None)):
            if isinstance(alias, Handle):
                alias.backend_handle = None
        native._destroy_handle(address)
