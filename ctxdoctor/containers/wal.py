"""Just enough of SQLite's write-ahead log (sqlite.org/fileformat2.html#walformat) to know if it adds anything."""

import struct
from pathlib import Path

_BYTE_ORDERS = {b"\x37\x7f\x06\x82": "<", b"\x37\x7f\x06\x83": ">"}
_PAGE_SIZES = frozenset(512 << power for power in range(8))
_HEADER = 32
_FRAME_HEADER = 24


def holds_a_commit(path: Path) -> bool:
    with path.open("rb") as wal:
        header = wal.read(_HEADER)
        order, page_size = _BYTE_ORDERS.get(header[:4]), int.from_bytes(header[8:12])
        if not order or page_size not in _PAGE_SIZES or len(header) < _HEADER:
            return False
        checksum, size = _checksum(header[:24], order, bytes(8)), _FRAME_HEADER + page_size
        sound = checksum == header[24:]
        while sound and len(frame := wal.read(size)) == size:
            checksum = _checksum(frame[:8] + frame[_FRAME_HEADER:], order, checksum)
            sound = frame[8:_FRAME_HEADER] == header[16:24] + checksum
            if sound and any(frame[4:8]):
                return True
    return False


def _checksum(content: bytes, order: str, previous: bytes) -> bytes:
    first, second = struct.unpack(">II", previous)
    for left, right in struct.iter_unpack(f"{order}II", content):
        first = (first + left + second) & 0xFFFFFFFF
        second = (second + right + first) & 0xFFFFFFFF
    return struct.pack(">II", first, second)
