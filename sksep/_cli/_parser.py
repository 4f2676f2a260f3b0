"""The command's arguments."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from .. import __version__
from ._console import MISTAKE, note
from ._options import SCENE_FILE, add_audio, add_channels, add_command, add_locating, word_or

_SEVERAL = (
    "recordings, each written to its own subfolder if there are several; "
    "or one mono file for each microphone"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        note(f"error: {message} (see '{self.prog} --help')")
        self.exit(MISTAKE)


def _add_meeting(commands: Any) -> None:
    parser = add_command(
        commands,
        "meeting",
        "write one track for each person in a conversation, and who spoke when",
        "standup.wav -o talkers --report",
        more="to mend a name or a turn, edit talkers/turns.rttm, then run:\n"
        "  sksep meeting standup.wav -o talkers --turns talkers/turns.rttm --force\n",
    )
    add = parser.add_argument
    add_audio(add, _SEVERAL)
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="DIR",
        help="receives <name>.wav, noise.wav and turns.rttm",
    )
    add("--report", action="store_true", help="also write report.html: a timeline and players")
    add("--segments", action="store_true", help="also write each turn, and segments.jsonl")
    add(
        "--no-dereverberate",
        dest="dereverberate",
        action="store_false",
        help="keep the reverberation; the tracks then sum to one microphone",
    )
    add(
        "--scheduler",
        metavar="ADDRESS",
        help="run on this Dask cluster, whose workers must see the same files",
    )

    add = parser.add_argument_group("what you know, if anything").add_argument
    add("--turns", type=Path, metavar="FILE", help="who spoke when, as RTTM")
    add("--name", help="the recording's name in RTTM files (default: its file's, less the suffix)")
    add("--scene", type=Path, metavar="FILE", help="a scene file, as for 'sksep separate'")
    add(
        "--n-sources",
        type=word_or(int, "auto"),
        default="auto",
        metavar="N",
        help="the number of people who speak (default: auto)",
    )


def _add_separate(commands: Any) -> None:
    parser = add_command(
        commands,
        "separate",
        "write one WAV file for each source",
        "meeting.wav --scene room.toml -o talkers --mono --report",
        more=SCENE_FILE,
    )
    add = parser.add_argument
    add_audio(add, _SEVERAL)
    add("--scene", type=Path, metavar="FILE", help="the scene file; optional with --prior")
    add("--prior", type=Path, metavar="FILE", help="a saved prior, in place of the scene's own")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="receives <name>.wav")
    add("--mono", action="store_true", help="write one healthy microphone's channel")
    add("--report", action="store_true", help="also write report.html, with pictures and players")
    add_locating(
        parser.add_argument_group("sources at unknown places").add_argument, required=False
    )

    add = parser.add_argument_group("the model").add_argument
    add(
        "--separator",
        choices=["full-rank", "nmf", "mask"],
        default="full-rank",
        help="(default: full-rank)",
    )
    add(
        "--dereverberate",
        action="store_true",
        help="first take out late reverberation; the sources then sum to the drier mixture",
    )
    add("--n-echoes", type=int, default=0, metavar="N", help="early echoes to model (default: 0)")
    add("--gamma", type=word_or(float, "auto"), help="the prior's weight; for nmf, the L1 weight")
    add("--m", type=word_or(float, "auto"), help="the prior's degrees of freedom")
    add(
        "--dictionary",
        metavar="FILE",
        help="'speech' (default), 'none', or a file; a source uses the speaker of its name",
    )
    add("--solver", choices=["em", "mu"], help="for nmf (default: em)")
    add("--n-iter", type=int, metavar="N", help="iterations: fewer are faster")
    add("--n-fft", type=int, metavar="N", help="the window in samples (default: about 128 ms)")
    add("--hop-length", type=int, metavar="N", help="(default: half the window)")
    add("--noise", action="store_true", default=None, help="also write the diffuse background")
    add(
        "--refiner",
        nargs="?",
        const="speech",
        metavar="FILE",
        help="sharpen with a network: 'speech', the default, or your own file",
    )


def _add_live(commands: Any) -> None:
    parser = add_command(
        commands,
        "live",
        "separate a pipe or a sound card as the sound arrives",
        "--device hw:1 --rate 16000 --n-channels 4 --n-sources 4 -o talkers",
        more="from a pipe, and on to the next program:\n"
        "  arecord -t raw -f S16_LE -r 16000 -c 4 | sksep live - --format s16le --rate 16000 \\\n"
        "    --n-channels 4 --scene room.toml -o - | your-program\n",
    )
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("input", type=Path, nargs="?", metavar="INPUT", help="WAV or raw samples; - is stdin")
    source("--device", metavar="NAME", help="a sound card, by its number or part of its name")
    source("--list-devices", action="store_true", help="list the sound cards that can record")
    add = parser.add_argument
    add(
        "-o",
        "--output",
        metavar="DIR",
        help="receives <name>.wav, noise.wav and turns.rttm; "
        "- writes raw samples to stdout, one channel a talker",
    )
    add_channels(add)
    add("--latency", type=float, default=0.064, metavar="S", help="the delay (default: 0.064 s)")

    add = parser.add_argument_group("raw input, or a sound card").add_argument
    add("--format", choices=["u8", "s16le", "s24le", "s32le", "f32le", "f64le"])
    add("--rate", type=int, metavar="HZ", help="samples a second")
    add("--n-channels", type=int, metavar="N", help="all that arrive, before --channels picks")

    add = parser.add_argument_group("what you know: at least one of these").add_argument
    add("--scene", type=Path, metavar="FILE", help="a scene file, as for 'sksep separate'")
    add("--prior", type=Path, metavar="FILE", help="a saved prior")
    add("--n-sources", type=int, metavar="N", help="the number of places for new talkers to take")


def build_parser() -> argparse.ArgumentParser:
    """Give the parser of the whole command."""
    parser = _Parser(
        prog="sksep",
        description="Separate the sounds in a microphone-array recording.",
        epilog="example: sksep demo -o demo",
        suggest_on_error=True,
    )
    parser.add_argument("--version", action="version", version=f"sksep {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    add = add_command(
        commands, "demo", "separate a simulated meeting, and a stereo mixture", "-o demo"
    ).add_argument
    add("-o", "--output", type=Path, default=Path("demo"), metavar="DIR", help="(default: demo)")

    _add_meeting(commands)
    _add_separate(commands)
    _add_live(commands)

    example = "meeting.wav --scene array.toml --n-sources 3 -o room.toml"
    add = add_command(
        commands, "locate", "find the directions of the sources", example, more=SCENE_FILE
    ).add_argument
    add_audio(add, "a recording, or one file a microphone")
    add(
        "--scene",
        type=Path,
        required=True,
        metavar="FILE",
        help="a scene file with the microphones",
    )
    add("-o", "--output", type=Path, metavar="FILE", help="write the scene with its sources")
    add_locating(add, required=True)

    summary = "score separated files against the true images, in dB"
    add = add_command(
        commands, "score", summary, "demo/reference demo --json", writes=False
    ).add_argument
    add("reference", type=Path, metavar="REFERENCE_DIR", help="one audio file for each source")
    add(
        "estimate",
        type=Path,
        metavar="ESTIMATE_DIR",
        help="files of the same names; if no name matches, the best order is found",
    )
    add("--permute", action="store_true", help="find the best order, whatever the names")
    add("--json", action="store_true", help="print JSON")

    summary = "learn each speaker's atoms from clean speech"
    example = "voices/ann voices/bo -o team.npz"
    add = add_command(commands, "learn-dictionary", summary, example).add_argument
    add("speakers", type=Path, nargs="+", metavar="SPEAKER_DIR", help="named after its speaker")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="the dictionary")
    add("--n-atoms", type=int, default=10, metavar="N", help="for each speaker (default: 10)")
    add("--n-iter", type=int, default=100, metavar="N", help="(default: 100)")
    add("--pooled", action="store_true", help="make a universal dictionary")

    summary = "train a refiner on your own speech, or go on from its checkpoint"
    add = add_command(commands, "train-refiner", summary, "--data voices -o mine.onnx").add_argument
    add("--data", type=Path, required=True, metavar="FOLDER", help="a subfolder for each speaker")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="the ONNX file")
    add("--noise", type=Path, metavar="FOLDER", help="other sounds, for sources and backgrounds")
    add("--n-steps", type=int, default=17800, metavar="N", help="in all (default: 17800)")
    add("--batch-size", type=int, metavar="N", help="(default: 32 on a GPU, and 4 on a CPU)")
    add("--device", help="a PyTorch device (default: a CUDA GPU if there is one)")
    add("--seed", type=int, default=0, metavar="N", help="(default: 0)")
    return parser
