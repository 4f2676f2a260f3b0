"""``sksep demo``"""

from argparse import Namespace

from sklearn.pipeline import make_pipeline

from .._estimators.full_rank import FullRankMAPSeparator
from .._estimators.geometry_prior import RoomGeometryPrior
from .._io.audio import write_wav
from .._io.outputs import check_outputs, source_paths
from .._values.scene import Scene
from ..datasets import duong_scene, make_mixtures
from ..metrics import bss_eval
from ._score import print_scores


def run(arguments: Namespace) -> None:
    [recording], [reference] = make_mixtures(room := duong_scene(t60=0.13))
    names = [str(name) for name in recording.speakers or ()]
    folder = arguments.output
    mixture_path, scene_path = folder / "mixture.wav", folder / "scene.toml"
    paths = [mixture_path, *source_paths(folder, names), *source_paths(folder / "reference", names)]
    check_outputs([*paths, scene_path], [], arguments.force)
    (folder / "reference").mkdir(parents=True, exist_ok=True)

    print("Separating four talkers from two microphones, 5 cm apart.", flush=True)
    separator = FullRankMAPSeparator(n_jobs=arguments.n_jobs, verbose=arguments.verbose)
    [images] = make_pipeline(RoomGeometryPrior(), separator).fit_transform([recording])
    for path, audio in zip(paths, [recording.audio, *images, *reference], strict=True):
        write_wav(path, audio, recording.sample_rate)
    Scene(room.microphones, room.sources, room.room, names).to_file(scene_path)
    print_scores(names, bss_eval(reference, images, n_jobs=arguments.n_jobs))
    print(f"Listen to {mixture_path}, then to {', '.join(path.name for path in paths[1:5])}.")
