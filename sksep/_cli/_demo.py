"""``sksep demo``"""

from argparse import Namespace
from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline

from .._estimators.full_rank import FullRankMAPSeparator
from .._estimators.geometry_prior import RoomGeometryPrior
from .._estimators.meeting import meeting_pipeline
from .._io.audio import AudioReader, write_wav
from .._io.output_folder import Outputs, output_folder
from .._io.outputs import source_paths
from .._tasks.meeting import separate_meeting
from .._values.scene import Scene
from ..datasets import draw_conversation, duong_scene, make_mixtures, room_responses, table_scene
from ..metrics import bss_eval, diarization_error, si_sdr
from ._meeting import print_talk_time
from ._score import print_scores

# The four bundled voices have 10 s of speech each.
_MEETING_SECONDS = 30


def run(arguments: Namespace) -> None:
    [recording], [reference] = make_mixtures(room := duong_scene(t60=0.13))
    names = [str(name) for name in recording.speakers or ()]
    folder = arguments.output
    mixture_path, scene_path = folder / "mixture.wav", folder / "scene.toml"
    tracks, truths = source_paths(folder, names), source_paths(folder / "reference", names)
    paths = [mixture_path, scene_path, *tracks, *truths]
    with output_folder(folder, paths, overwrite=arguments.force) as outputs:
        _meeting(arguments, folder / "meeting", outputs)
        print("\nNext, four people talk at once. Separating them from two microphones.", flush=True)
        separator = FullRankMAPSeparator(n_jobs=arguments.n_jobs, verbose=arguments.verbose)
        [images] = make_pipeline(RoomGeometryPrior(), separator).fit_transform([recording])
        for path, image in zip(tracks, images, strict=True):
            write_wav(outputs.stage(path), image, recording.sample_rate)
        # These are the inputs of later commands, which may write to this same folder.
        for path, audio in zip([mixture_path, *truths], [recording.audio, *reference], strict=True):
            write_wav(outputs.stage(path, lasting=True), audio, recording.sample_rate)
        scene = Scene(room.microphones, room.sources, room.room, names)
        scene.to_file(outputs.stage(scene_path, lasting=True))
    print_scores(names, vars(bss_eval(reference, images, n_jobs=arguments.n_jobs)))
    print(f"Listen to {mixture_path}, then to {', '.join(path.name for path in tracks)}.")


def _meeting(arguments: Namespace, folder: Path, outputs: Outputs) -> None:
    """Simulate a conversation, and treat it as ``sksep meeting --report`` would."""
    audio_path = outputs.stage(folder / "conversation.wav", lasting=True)
    turns_path = outputs.stage(folder / "reference.rttm", lasting=True)
    print("A meeting of four, at four microphones. Finding who spoke when.", flush=True)
    scene = table_scene(4, t60=0.3)
    conversation = draw_conversation(scene.names, duration=_MEETING_SECONDS)
    recorded = conversation.record(room_responses(scene), scene)
    audio = recorded.recording.audio
    write_wav(audio_path, audio, conversation.sample_rate)
    conversation.turns.to_file(turns_path, audio_path.stem)

    pipeline = meeting_pipeline(n_jobs=arguments.n_jobs, verbose=arguments.verbose)
    files = separate_meeting(pipeline, audio_path, folder, report=True, overwrite=arguments.force)
    print_talk_time(files)
    print(f"Diarization error: {diarization_error(conversation.turns, files.turns):.1%}")
    # The late reverberation is taken out, so the goal is each voice without it.
    tracks = [AudioReader(path).read() for path in files.tracks.values()]
    truth = recorded.early_images()[..., :1]
    before = si_sdr(truth, np.broadcast_to(audio[:, :1], truth.shape)).mean()
    after = np.mean([max(si_sdr(one[None], track[None])[0] for track in tracks) for one in truth])
    print(f"SI-SDR: {before:.1f} dB at the microphone, {after:.1f} dB in the tracks")
    print(f"Open {folder / 'report.html'} in a browser.")
