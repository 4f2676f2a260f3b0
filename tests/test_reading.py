"""Audio as recorders really leave it is never silently short or scrambled."""

import io
import os
import pickle
import struct
import threading
import warnings

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sksep import Recording, Scene
from sksep._io import containers, decoding
from sksep._io.audio import AudioReader

RATE = 16000
PCM = np.random.default_rng(0).integers(-30000, 30000, (70001, 2)).astype("<i2")
AUDIO = (PCM / 32768).astype(np.float32)
LIST = b"LIST" + struct.pack("<I", 18) + b"INFOISFT" + struct.pack("<I", 6) + b"tape\0\0"
ID3 = b"ID3\4\0\0\0\0\0\x20" + bytes(32)
TRAILERS = [b"", LIST, LIST + b"id3 " + struct.pack("<I", 42) + ID3]
# Where each format counts its audio: after which name, how far on, and in what form.
COUNTS = {
    "WAV": (b"data", 4, "<I"),
    "RF64": (b"ds64", 16, "<Q"),
    "W64": (b"data", 16, "<Q"),
    "AIFF": (b"SSND", 4, ">I"),
    "CAF": (b"data", 4, ">Q"),
}


def encoded(audio, container, subtype=None, rate=RATE, **options):
    file = io.BytesIO()
    soundfile.write(file, audio, rate, subtype, format=container, **options)
    return file.getvalue()


def wav(data, claimed=None, bits=16, width=2):
    claimed = len(data) if claimed is None else claimed
    form = struct.pack("<IHHIIHH", 16, 1, 2, RATE, RATE * 2 * width, 2 * width, bits)
    total = struct.pack("<I", min(36 + claimed, 2**32 - 1))
    return b"RIFF" + total + b"WAVEfmt " + form + b"data" + struct.pack("<I", claimed) + data


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("audio") / "take"

    def read(content, **options):
        path.write_bytes(content)
        return Recording.from_file(path, **options).audio

    return read


@pytest.mark.parametrize("container", COUNTS)
def test_an_unfinished_header_loses_nothing(read, container):
    content = bytearray(encoded(PCM, container, "PCM_16"))
    name, distance, form = COUNTS[container]
    for claimed in 0, 256 ** struct.calcsize(form) - 1:
        struct.pack_into(form, content, content.index(name) + distance, claimed)
        with warnings.catch_warnings(action="error"):
            assert_array_equal(read(content), AUDIO)
    struct.pack_into(form, content, content.index(name) + distance, 4000)
    with pytest.warns(UserWarning, match="all of them are read"):
        assert_array_equal(read(content), AUDIO)


@pytest.mark.filterwarnings("ignore:.*(all of them are read|cut short)")
@given(st.integers(0, 5000) | st.integers(0, 2**32 - 1), st.sampled_from(TRAILERS))
def test_no_count_makes_audio_of_metadata_or_metadata_of_audio(read, claimed, trailer):
    if not 4000 < claimed <= 4000 + len(trailer):  # Such a header says that the tags are audio.
        assert_array_equal(read(wav(PCM[:1000].tobytes(), claimed) + trailer), AUDIO[:1000])


@pytest.mark.parametrize("trailer", [*TRAILERS, LIST[:-3], ID3, b"TAG" + b"x" * 125, bytes(300)])
def test_what_follows_a_finished_file_is_not_audio(read, trailer):
    with warnings.catch_warnings(action="error"):
        assert_array_equal(read(wav(PCM.tobytes()) + trailer), AUDIO)


def test_a_wav_that_outgrew_its_counts_gets_an_rf64_header():
    header, size = wav(b"", 2**32 - 1), 5 << 30
    [part] = containers.find_parts(lambda at, n: header[at : at + n].ljust(n, b"\1"), size)
    assert (part.start, part.stop) == (44, size)
    view = decoding._View(lambda at, n: bytes(n), part)
    assert soundfile.SoundFile(view).frames == (size - 44) // 4


@pytest.mark.parametrize("container", [*COUNTS, "OGG", "MP3"])
def test_a_file_that_was_cut_short_says_so(read, container):
    content = encoded(AUDIO / 2, container)
    whole = read(content)
    with pytest.warns(UserWarning, match="cut short"):
        part = read(content[: len(content) * 3 // 4 + 1])
    assert 0.5 < len(part) / len(whole) < 0.8
    assert_array_equal(part, whole[: len(part)])


@pytest.mark.parametrize("container", ["FLAC", "OGG"])
def test_a_hole_in_a_file_is_refused(read, container):
    content = bytearray(encoded(AUDIO, container))
    content[len(content) // 2] ^= 0xFF
    with pytest.raises(ValueError, match=r"damaged.*ffmpeg -i"):
        read(content)


@pytest.mark.parametrize("form", [("OGG", "VORBIS"), ("OGG", "OPUS"), ("MP3",), ("WAV",)])
def test_joined_files_are_read_to_the_end(read, form):
    first, second = encoded(AUDIO / 2, *form), encoded(AUDIO[:9000] / 4, *form)
    assert_array_equal(read(first + second), np.r_[read(first), read(second)])
    with pytest.raises(ValueError, match="16000 Hz, then 2 channels at 48000 Hz"):
        read(first + encoded(AUDIO / 2, *form, rate=48000))


def headerless_mp3(audio, rate=RATE):
    content = encoded(audio, "MP3", rate=rate, bitrate_mode="VARIABLE", compression_level=0.2)
    return content[content.index(content[:2], content.index(b"LAME")) :]


@pytest.mark.parametrize("trailer", [b"", b"TAG" + bytes(125)])
def test_an_mp3_with_no_length_is_read_whole(read, trailer):
    audio = AUDIO / 2
    audio[8000:-2000] = 0  # Its first frames are then far larger than the mean.
    content = headerless_mp3(audio) + trailer
    assert soundfile.info(io.BytesIO(content)).frames < 0.8 * len(audio)
    decoded = read(content)
    assert 0 <= len(decoded) - len(audio) < 2400
    assert decoded[-2500:].std() > 0.05


def test_an_mp3_whose_rate_changes_is_refused(read):
    with pytest.raises(ValueError, match="rate or channels change"):
        read(headerless_mp3(AUDIO / 2) + headerless_mp3(AUDIO / 2, 44100))


def test_a_flac_with_no_length_is_read(read):
    content = bytearray(encoded(PCM, "FLAC"))
    content[22:26] = bytes(4)
    assert_array_equal(read(content), AUDIO)


@pytest.mark.parametrize("peak", [100, 2**23])
def test_24_bits_in_4_bytes_are_found_wherever_they_lie(read, rng, peak):
    values = rng.integers(-peak, peak, (5000, 2)).astype("<i4")
    for stored in values, values & 0xFFFFFF, values << 8:
        assert_array_equal(read(wav(stored.tobytes(), bits=24, width=4)), values / 2**23)
    with pytest.raises(ValueError, match="header is ambiguous"):
        read(wav(AUDIO.tobytes(), bits=24, width=4))


def test_every_pass_gives_the_same_samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "growing.wav"
    path.write_bytes(wav(PCM.tobytes(), 0))
    reader = AudioReader("growing.wav", [1, 0])
    monkeypatch.chdir(tmp_path.parent)
    path.write_bytes(wav(2 * PCM.tobytes()))
    both = list(zip(reader.chunks(), pickle.loads(pickle.dumps(reader)).chunks(), strict=True))
    for chunks in zip(*both, strict=True):
        assert_array_equal(np.vstack(chunks), AUDIO[:, ::-1])
    for changed in PCM[::-1], PCM[:65536]:
        path.write_bytes(wav(changed.tobytes()))
        with pytest.raises(ValueError, match=r"changed while|cut short"):
            reader.read()


def test_a_failing_disk_is_not_the_end_of_the_audio(tmp_path, monkeypatch):
    def failing(file, offset, n_bytes, read_at=decoding._read_at):
        if offset > 100000:
            raise OSError("input/output error")
        return read_at(file, offset, n_bytes)

    (tmp_path / "a.wav").write_bytes(wav(PCM.tobytes()))
    reader = AudioReader(tmp_path / "a.wav")
    monkeypatch.setattr(decoding, "_read_at", failing)
    with pytest.raises(OSError, match="input/output"):
        reader.read()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes")
def test_a_named_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    content = wav(PCM.tobytes(), 2**32 - 1)
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    assert_array_equal(Recording.from_file(pipe).audio, AUDIO)


def test_the_order_of_a_surround_ogg_is_asked_for(read):
    tones = 0.3 * np.sin(np.arange(RATE)[:, None] * np.linspace(0.01, 0.03, 6))
    content = encoded(tones, "OGG")
    with pytest.raises(ValueError, match=r"ambiguous.*--channels 1,3,2,6,4,5.*--channels 1-6"):
        read(content, scene=Scene(np.arange(18).reshape(6, 3) / 100))
    assert_allclose(read(content, channels=[3, 1]), tones[:, [3, 1]], atol=0.1)
    assert read(encoded(tones[:, :4], "OGG")).shape == (RATE, 4)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("mic1 mic10 mic11 mic2", "mic1 mic2 mic10 mic11"),
        ("mic10 mic11 mic1 mic2", "mic1 mic2 mic10 mic11"),
        ("t3-1 t3-10 t3-2", "t3-1 t3-2 t3-10"),
        ("mic2 mic10 mic1", None),
        ("mic2 mic1", None),
        ("a1 a10 b2", None),
        ("1-1 1-10 1-2 2-1", None),
    ],
)
def test_only_a_shells_order_is_made_numeric(tmp_path, names, expected):
    paths = [tmp_path / f"{name}.wav" for name in names.split()]
    for k, path in enumerate(paths):
        soundfile.write(path, np.full(9, float(k)), RATE, "FLOAT")
    with warnings.catch_warnings(record=True, action="always") as caught:
        order = Recording.from_file(paths).audio[0].astype(int)
    assert " ".join(paths[k].stem for k in order) == (expected or names)
    assert ["numeric order" in str(one.message) for one in caught] == [True] * bool(expected)


def test_unequal_files_have_their_lengths_named(tmp_path):
    soundfile.write(tmp_path / "a.wav", AUDIO[:, 0], RATE)
    soundfile.write(tmp_path / "b.wav", AUDIO[:65536, 1], RATE)
    with pytest.raises(ValueError, match=r"b\.wav \(65536 samples.*a\.wav \(70001 samples"):
        Recording.from_file([tmp_path / "a.wav", tmp_path / "b.wav"])


def test_m4a_gets_the_line_that_converts_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my memo.m4a").write_bytes(b"\0\0\0\x1cftypM4A " + bytes(99))
    line = "ffmpeg -i 'my memo.m4a' -c:a pcm_f32le 'my memo.wav'"
    with pytest.raises(ValueError, match=line) as refusal:
        Recording.from_file("my memo.m4a")
    assert "damaged" not in str(refusal.value)


@pytest.mark.parametrize("channels", [[], [2], [-1], [0, 0], [0.5], "01", 1, {0, 1}])
def test_channels_that_cannot_be_picked_are_refused(read, channels):
    with pytest.raises(ValueError, match="channel"):
        read(wav(PCM.tobytes()), channels=channels)


@pytest.mark.filterwarnings("ignore:.*take")
@given(st.sampled_from([*COUNTS, "OGG"]), st.integers(0, 130), st.integers(0, 255), st.booleans())
def test_a_damaged_header_gives_audio_or_a_plain_error(read, container, index, byte, cut):
    content = bytearray(encoded(AUDIO[:500], container))
    content[index] = byte
    try:
        outcome = np.isfinite(read(content[:index] if cut else content)).all()
    except ValueError as error:
        outcome = "take: " in str(error)
    assert outcome
