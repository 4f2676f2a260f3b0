"""``sksep demo``"""

from argparse import Namespace

from sklearn.pipeline import make_pipeline

from .._estimators.full_rank import FullRankMAPSeparator
from .._estimators.geometry_prior import RoomGeometryPrior
from .._io.audio import write_wav
from .._io.output_folder import output_folder
from .._io.outputs import source_paths
from .._values.scene import Scene
from ..datasets import duong_scene, make_mixtures
from ..metrics import bss_eval
from ._score import print_scores


def run(arguments: Namespace) -> None:
    [recording], [reference] = make_mixtures(room := duong_scene(t60=0.13))
    names = [str(name) for name in recording.speakers or ()]
    folder = arguments.output
    mixture_path, scene_path = folder / "mixture.wav", folder / "scene.toml"
    tracks, truths = source_paths(folder, names), source_paths(folder / "reference", names)
    paths = [mixture_path, scene_path, *tracks, *truths]
    with output_folder(folder, paths, overwrite=arguments.force) as outputs:
        print("Separating four talkers from two microphones, 5 cm apart.", flush=True)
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
