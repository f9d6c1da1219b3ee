"""Arrays that claim to be on a GPU. Unless they are given an address, they serve only what precedes a launch."""

import ctypes
import itertools

_CODES = {"i": 0, "u": 1, "f": 2, "bf": 4, "bool": 6, "e4m3_": 10, "e5m2_": 12}
_addresses = itertools.count(1 << 40, 1 << 32)
_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),
        ("byte_offset", ctypes.c_uint64),
    )


class Array:
    """`dtype` is a kind and its bits: "f16", "bf16", "u8", "e4m3_8". With no strides it is row-major."""

    def __init__(self, dims, strides=None, dtype="f16", gpu=0, address=None):
        kind = dtype.rstrip("0123456789")
        self.address = address or next(_addresses)
        self._lists = [values and (ctypes.c_int64 * len(values))(*values) for values in (dims, strides)]
        places = [(values and ctypes.addressof(values)) or None for values in self._lists]
        self._tensor = _DLTensor(self.address, 2, gpu, len(dims), _CODES[kind], int(dtype[len(kind) :]), 1, *places, 0)

    def __dlpack__(self, **_):
        return _capsule(ctypes.addressof(self._tensor), b"dltensor", None)


class Producer(Array):
    """It notes the streams that it is told. `stream` is its library's current one, if it names one."""

    def __init__(self, *description, stream=None, **options):
        super().__init__(*description, **options)
        self.told = []
        if stream is not None:
            self.__cuda_array_interface__ = {"version": 3, "stream": stream}

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream=None, **_):
        self.told.append(stream)
        return super().__dlpack__()


class Temporary:
    """A producer that exports a new array of `make` each time, so the capsule is the only owner of the memory."""

    def __init__(self, make):
        self.make = make

    def __dlpack_device__(self):
        return self.make().__dlpack_device__()

    def __dlpack__(self, **options):
        return self.make().__dlpack__(**options)
