"""Checks Apple's code signature as the kernel does. It shares no code with sectool's signer."""

import hashlib
import struct
from dataclasses import dataclass

AD_HOC = 0x2
INFO_PLIST = 1


@dataclass
class Signature:
    identifier: bytes
    flags: int
    runtime: bytes
    segment_flags: int
    parts: dict[int, bytes]


def slices(data: bytes) -> list[bytes]:
    if data[:4] != b"\xca\xfe\xba\xbe":
        return [data]
    (count,) = struct.unpack_from(">I", data, 4)
    entries = struct.iter_unpack(">5I", data[8 : 8 + 20 * count])
    return [data[offset : offset + size] for _, _, offset, size, _ in entries]


def check(code: bytes) -> Signature | None:
    """The signature of one slice, every hash of which holds; None if it has none."""
    at, place, hashed = 32, None, {}
    for _ in range(struct.unpack_from("<I", code, 16)[0]):
        kind, size = struct.unpack_from("<II", code, at)
        if kind == 0x1D:
            place = struct.unpack_from("<II", code, at + 8)
        for section in range(at + 72, at + size, 80) if kind == 0x19 else ():
            name, _, _, length, offset = struct.unpack_from("<16s16sQQI", code, section)
            if name.rstrip(b"\0") == b"__info_plist":
                hashed[INFO_PLIST] = code[offset : offset + length]
        at += size
    if place is None:
        return None
    start, size = place
    assert start % 16 == 0 and start + size == len(code), "the signature does not end the slice"
    magic, length, count = struct.unpack_from(">III", code, start)
    assert magic == 0xFADE0CC0 and length <= size
    blob, parts = code[start : start + length], {}
    for slot, offset in struct.iter_unpack(">II", blob[12 : 12 + 8 * count]):
        (part_size,) = struct.unpack_from(">I", blob, offset + 4)
        assert offset + part_size <= length
        parts[slot] = blob[offset : offset + part_size]

    directory = parts.pop(0)
    fields = struct.unpack_from(">9I4B", directory)
    magic, length, version, flags, hashes, name, special, pages, limit, width, kind, _, bits = fields
    assert (magic, width, kind, limit) == (0xFADE0C02, 32, 2, start)
    assert pages == -(-limit >> bits) and length == hashes + 32 * pages

    def stored(slot: int) -> bytes:
        return directory[hashes + 32 * slot :][:32]

    directory, view = memoryview(directory), memoryview(code)[:limit]
    for page in range(pages):
        content = view[page << bits : (page + 1) << bits]
        assert stored(page) == hashlib.sha256(content).digest(), f"page {page} has another hash"
    hashed |= parts
    for slot in set(range(1, special + 1)) | {slot for slot in parts if slot < 0x1000}:
        expected = hashlib.sha256(hashed[slot]).digest() if slot in hashed else bytes(32)
        assert slot <= special and stored(-slot) == expected, f"slot {slot} has another hash"
    return Signature(
        identifier=bytes(directory[name:hashes]).split(b"\0")[0],
        flags=flags,
        runtime=bytes(directory[88:92]) if version >= 0x20500 else b"",
        segment_flags=struct.unpack_from(">Q", directory, 80)[0],
        parts=parts,
    )
