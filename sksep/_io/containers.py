"""Where the audio lies in a file, found without trusting its header.

libsndfile believes the sizes in a header, and stops at the end of a file's first stream. So a file
is first cut into parts, each of which it decodes rightly: one stream, under a header that is true.
"""

import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

type Read = Callable[[int, int], bytes]
"""Gives up to so many bytes (the second argument) from an offset (the first)."""

_MOST_PARTS = _MOST_CHUNKS = 10000
_LONGEST_HEADER = 1 << 26
_LONGEST_TRAILER = 1 << 20
_LONGEST_PADDING = 4096  # Some recorders fill a finished file's last disk block with zeros.
_CUT_SHORT = "it was cut short, or is still being written: only the audio that is there is read"


@dataclass(frozen=True)
class Part:
    """One stream of audio: ``header``, then the file's bytes from ``start`` to ``stop``."""

    start: int
    stop: int
    header: bytes = b""
    fault: str | None = None
    """What was wrong with the file, for a warning."""
    length_is_guessed: bool = False
    """Whether the decoder has only the size from which to tell the length."""
    spare_bits: int = 0
    """The unused bits at the top of each 32-bit sample."""
    surround_order: bool = False
    """Whether the channels may be in Vorbis's order."""


def find_parts(read: Read, size: int) -> list[Part]:
    """Cut a file of ``size`` bytes into its streams, of which most files have one."""
    parts: list[Part] = []
    start = 0
    while start < size:
        start = _after_tags(read, start)
        opening = read(start, 16)
        if opening[:4] == b"OggS":
            part, start = _ogg(read, start, size)
        elif layout := _layout(opening):
            part, start = _chunked(read, start, size, layout)
        elif _is_mpeg(opening):
            part, start = _mpeg(read, start, size)
        else:
            break
        parts.append(part)
        if len(parts) > _MOST_PARTS:
            raise ValueError(f"it joins over {_MOST_PARTS} streams: convert it to one WAV file")
    return parts or [Part(min(start, size), size)]


def _after_tags(read: Read, start: int) -> int:
    """Step over ID3 tags, which taggers put around files of any format."""
    while True:
        tag = read(start, 10)
        if tag[:3] == b"TAG":
            start += 128
        elif len(tag) == 10 and re.match(rb"ID3[\2-\4]\0.[\0-\x7f]{4}", tag, re.S):
            length = sum(byte << 7 * place for place, byte in enumerate(tag[:5:-1]))
            start += length + (20 if tag[5] & 0x10 else 10)
        else:
            return start


# MP3


def _is_mpeg(opening: bytes) -> bool:
    return len(opening) >= 4 and opening[0] == 0xFF and opening[1] >= 0xE0 and opening[1] & 6 > 0


def _mpeg(read: Read, start: int, size: int) -> tuple[Part, int]:
    """Give the stream at ``start``, and its end. Only a Xing header knows its length."""
    frame = read(start, 64).ljust(64, b"\0")
    is_mpeg1, is_mono = frame[1] & 0x18 == 0x18, frame[3] >> 6 == 3
    side_information = (17 if is_mono else 32) if is_mpeg1 else (9 if is_mono else 17)
    name, flags, n_frames, n_bytes = struct.unpack_from(">4sIII", frame, 4 + side_information)
    if name not in (b"Xing", b"Info") or flags & 3 != 3 or not (n_frames and n_bytes):
        return Part(start, size, length_is_guessed=True), size
    if start + n_bytes > size:
        return Part(start, size, fault=_CUT_SHORT), size
    following = _after_tags(read, start + n_bytes)
    return Part(start, start + n_bytes if _is_mpeg(read(following, 4)) else size), following


# Ogg (RFC 3533)

_PAGE = struct.Struct("<5sB20xB")
_FIRST_PAGE, _LAST_PAGE = 2, 4


def _ogg(read: Read, start: int, size: int) -> tuple[Part, int]:
    """Give the link of a chain that begins at ``start``, and where the next one begins."""
    stop, ended, n_pages, surround = start, False, 0, True
    while not ended and stop + _PAGE.size <= size:
        page = read(stop, _PAGE.size + 255 + 19)
        capture, flags, n_segments = _PAGE.unpack_from(page)
        body = _PAGE.size + n_segments
        if capture != b"OggS\0":
            raise ValueError(f"it is damaged at byte {stop}, where an Ogg page should begin")
        if not n_pages:
            # Of the channel mappings of Opus, only family 1 is Vorbis's (RFC 7845).
            surround = page[body : body + 8] != b"OpusHead" or page[body + 18 : body + 19] == b"\1"
        elif flags & _FIRST_PAGE:
            if n_pages == 1:
                raise ValueError("it holds several streams side by side: save its audio as WAV")
            break
        end = stop + body + sum(page[_PAGE.size : body])
        if end > size:
            break
        stop, ended, n_pages = end, bool(flags & _LAST_PAGE), n_pages + 1
    part = Part(start, stop, fault=None if ended else _CUT_SHORT, surround_order=surround)
    gap = read(stop, _LONGEST_TRAILER).find(b"OggS\0\2")
    return part, stop + gap if gap >= 0 and n_pages else size


# WAV, RF64, Wave64, AIFF and CAF


@dataclass(frozen=True)
class _Layout:
    """How a format lays out its chunks, each of which is a name, a size and a body."""

    order: Literal["little", "big"]
    first_chunk: int = 12
    name_bytes: int = 4
    size_bytes: int = 4
    alignment: int = 2
    counted_header: int = 0
    """The bytes of a chunk's own name and size that its size includes."""
    audio_name: bytes = b"data"
    audio_preamble: int = 0
    states_total: bool = True

    @property
    def header_bytes(self) -> int:
        return self.name_bytes + self.size_bytes

    def chunks(self, read: Read, start: int) -> Iterator[tuple[bytes, int, int]]:
        """Yield each chunk's name, and where its body starts and stops."""
        for _ in range(_MOST_CHUNKS):
            header = read(start, self.header_bytes)
            if len(header) < self.header_bytes or not re.match(rb"[ -~]{4}", header):
                return
            length = int.from_bytes(header[self.name_bytes :], self.order) - self.counted_header
            body, length = start + self.header_bytes, max(length, 0)
            yield header[:4], body, body + length
            start = min(body + length + -length % self.alignment, 1 << 62)

    def size_field(self, length: int) -> bytes:
        if length >= 1 << 8 * self.size_bytes:
            raise ValueError(
                "it holds over 4 GB, which its header cannot count: convert it to RF64"
            )
        return (length + self.counted_header).to_bytes(self.size_bytes, self.order)


_PCM, _EXTENSIBLE = 1, 0xFFFE
_BYTES_A_SCAN = 1 << 22
_WAV = _Layout("little")
_LAYOUTS = {
    rb"(RIFF|RF64)....WAVE": _WAV,
    rb"RIFX....WAVE": _Layout("big"),
    rb"riff\x2e\x91\xcf\x11": _Layout("little", 40, 16, 8, alignment=8, counted_header=24),
    rb"FORM....AIF[FC]": _Layout("big", audio_name=b"SSND", audio_preamble=8),
    rb"caff\x00\x01": _Layout("big", 8, 4, 8, alignment=1, audio_preamble=4, states_total=False),
}
_METADATA = re.compile(
    rb"LIST|list|id3 |ID3[ \2-\4]|cue |bext|iXML|axml|smpl|JUNK|junk|PEAK|_PMX|APETAGEX"
    rb"|MARK|ANNO|COMM|COMT|NAME|AUTH|APPL|info|free|pakt"
)


def _layout(opening: bytes) -> _Layout | None:
    return next((v for magic, v in _LAYOUTS.items() if re.match(magic, opening, re.S)), None)


def _chunked(read: Read, start: int, size: int, layout: _Layout) -> tuple[Part, int]:
    """Give the file that begins at ``start``, and where another may be joined to it."""
    bodies = {}
    for name, body, end in layout.chunks(read, start + layout.first_chunk):
        bodies[name] = body, end
        if name == layout.audio_name:
            break
    else:
        return Part(start, size), size  # The decoder judges it.
    if body - start > _LONGEST_HEADER:
        return Part(start, size), size
    header = bytearray(read(start, body - start))
    counts = bodies[b"ds64"][0] - start if header[:4] == b"RF64" and b"ds64" in bodies else None
    if counts is not None:
        end = body + int.from_bytes(header[counts + 8 : counts + 16], "little")
    stop, following, fault = end, _after_metadata(read, body, end, size, layout), None
    is_true = following is not None
    if following is None:
        stop, following = _before_metadata(read, body, size, layout), size
        fault = _wrong_size(end - body, stop - body, layout)
    spare_bits = 0
    if b"fmt " in bodies:
        form = memoryview(header)[bodies[b"fmt "][0] - start : bodies[b"fmt "][1] - start]
        spare_bits = _settle_padding(form, read, body, stop, layout)
    if is_true:
        return Part(body, following, bytes(header), spare_bits=spare_bits), following
    mended = _with_sizes(bytes(header), stop - body, counts, layout)
    return Part(body, stop, mended, fault, spare_bits=spare_bits), following


def _wrong_size(claimed: int, found: int, layout: _Layout) -> str | None:
    """Word a header's wrong count of bytes, unless it only stands for "unknown"."""
    # Writers that cannot go back to the header leave nothing there, or about the most that fits.
    most = (1 << 31, 1 << 32, 1 << 63, 1 << 64)
    if claimed <= layout.audio_preamble or any(abs(top - claimed) <= 1 << 25 for top in most):
        return None
    if claimed > found:
        return _CUT_SHORT
    return (
        f"its header counts {claimed} bytes of audio, but {found} follow, as when a recorder "
        "was killed or is still running: all of them are read"
    )


def _after_metadata(read: Read, body: int, end: int, size: int, layout: _Layout) -> int | None:
    """Give where the file ends if the audio truly stops at ``end``, and otherwise None."""
    if end > size:
        return None
    # Not every writer pads a chunk of odd size.
    for start in end + (body - end) % layout.alignment, end:
        following = _end_of_chunks(read, start, size, layout)
        if following is not None:
            return following
        if _METADATA.match(read(start, 8)):
            return size
    is_padding = size - end < _LONGEST_PADDING and not any(read(end, size - end))
    return size if is_padding and end > body + layout.audio_preamble else None


def _end_of_chunks(read: Read, start: int, size: int, layout: _Layout) -> int | None:
    """Follow whole chunks and tags to the end of the file, or to the start of another."""
    if start >= size or _after_tags(read, start) == size:
        return size
    for _, body, end in layout.chunks(read, start):
        if _layout(read(body - layout.header_bytes, 16)):
            return body - layout.header_bytes
        padded = end + (body - end) % layout.alignment
        if end <= size and (padded >= size or _after_tags(read, padded) == size):
            return size
    return None


def _before_metadata(read: Read, body: int, size: int, layout: _Layout) -> int:
    """Give where audio of unknown length stops: at the chunks or tags that end the file."""
    start = max(body, size - _LONGEST_TRAILER)
    for match in _METADATA.finditer(read(start, size - start)):
        if _end_of_chunks(read, start + match.start(), size, layout) == size:
            return start + match.start()
    return size


def _with_sizes(header: bytes, length: int, counts: int | None, layout: _Layout) -> bytes:
    """Make a header true of ``length`` bytes of audio. ``counts`` is where RF64 keeps its sizes."""
    if layout is _WAV and counts is None and len(header) + length >= 1 << 32:
        unset, blank = b"\xff" * 4, struct.pack("<4sI28x", b"ds64", 28)
        header, counts = b"RF64" + unset + b"WAVE" + blank + header[12:-4] + unset, 20
    mended, total = bytearray(header), len(header) + length - layout.header_bytes
    if counts is not None:
        mended[counts : counts + 16] = struct.pack("<QQ", total, length)
    else:
        mended[-layout.size_bytes :] = layout.size_field(length)
        if layout.states_total:
            mended[layout.name_bytes : layout.header_bytes] = layout.size_field(total)
    return bytes(mended)


def _settle_padding(form: memoryview, read: Read, start: int, stop: int, layout: _Layout) -> int:
    """Find where 24-bit samples lie in 4 bytes: high, as is standard, or low, as ALSA puts them.

    Make the ``fmt`` chunk ``form`` call them 32-bit, and give the bits that are spare at the top.
    """
    order = "<" if layout.order == "little" else ">"
    tag, n_channels, rate, byte_rate, frame_bytes, bits, used_bits, subtag = struct.unpack(
        order + "HHIIHH2xH4xH", bytes(form[:26]).ljust(26, b"\0")
    )
    tag, used_bits = (subtag, used_bits) if tag == _EXTENSIBLE else (tag, bits)
    if tag != _PCM or not (n_channels and bits) or byte_rate != rate * frame_bytes:
        return 0
    width = frame_bytes // n_channels
    if width == 4 and 24 in (bits, used_bits):
        is_high = is_low = is_float = True
        for offset in range(start, stop, _BYTES_A_SCAN):
            content = read(offset, min(_BYTES_A_SCAN, stop - offset))
            words = np.frombuffer(content, order + "i4", len(content) // 4)
            is_high = is_high and not (words & 0xFF).any()
            is_low = is_low and bool(((words >> 24 == 0) | (words >> 23 == -1)).all())
            # Some editors put floats under this header. Integers, read as floats, are absurd.
            sizes = np.abs(words.view(order + "f4")[words << 1 != 0])
            is_float = is_float and bool(((sizes > 2.0**-60) & (sizes < 2.0**24)).all())
        if is_low or (is_high and not is_float):
            form[14:16] = (32).to_bytes(2, layout.order)
            return 0 if is_high else 8
    if width > -(-bits // 8):
        raise ValueError(
            f"its header is ambiguous: it gives {bits}-bit samples in {width} bytes, and not "
            "where in them they lie. Save it again as 16-bit or 32-bit WAV"
        )
    return 0
