"""``sksep separate``"""

from argparse import Namespace
from typing import Any

from sklearn.pipeline import make_pipeline

from .._estimators.binary_mask import BinaryMaskSeparator
from .._estimators.dereverberator import Dereverberator
from .._estimators.full_rank import FullRankMAPSeparator
from .._estimators.geometry_prior import RoomGeometryPrior
from .._estimators.localizer import SourceLocalizer
from .._estimators.multichannel_nmf import MultichannelNMFSeparator
from .._tasks.files import separate_file
from .._values.dictionary import Dictionary
from .._values.prior import Prior
from .._values.scene import Scene
from ._console import MISTAKE, MISTAKES, complain, note, print_paths
from ._recordings import recordings_by_folder

_SEPARATORS = {
    "full-rank": FullRankMAPSeparator,
    "nmf": MultichannelNMFSeparator,
    "mask": BinaryMaskSeparator,
}
_MODEL_OPTIONS = (
    "gamma",
    "m",
    "dictionary",
    "solver",
    "n_iter",
    "n_fft",
    "hop_length",
    "noise",
    "refiner",
)


def run(arguments: Namespace) -> int:
    scene = Scene.from_file(arguments.scene) if arguments.scene else None
    steps, separator = _steps(arguments, scene), _separator(arguments)
    if arguments.dereverberate:
        steps.insert(0, Dereverberator(**_running(arguments)))
    pipeline = make_pipeline(*steps, separator)
    prior = Prior.load(arguments.prior) if arguments.prior else None
    speakers = None if scene is None or arguments.n_sources else _speakers(scene, separator)
    others = arguments.scene, arguments.prior, arguments.dictionary, arguments.refiner
    inputs = [*arguments.mixtures, *filter(None, others)]
    status = 0
    for folder, paths in recordings_by_folder(arguments.mixtures, arguments.output).items():
        try:
            written = separate_file(
                pipeline,
                paths,
                folder,
                scene,
                speakers=speakers,
                prior=prior,
                channels=arguments.channels,
                mono=arguments.mono,
                report=arguments.report,
                overwrite=arguments.force,
                keep=inputs,
            )
        except MISTAKES as error:
            complain(error)
            status = MISTAKE
        else:
            print_paths(written)
    return status


def _steps(arguments: Namespace, scene: Scene | None) -> list[Any]:
    """Give the steps that make the prior, which are none if it comes from a file."""
    if arguments.prior:
        if arguments.n_sources is not None or arguments.n_echoes:
            raise ValueError("--n-sources and --n-echoes make a prior, so do not go with --prior")
        return []
    if scene is None:
        raise ValueError("pass --scene FILE, or --prior FILE (see 'sksep separate --help')")
    geometry = RoomGeometryPrior(arguments.n_echoes)
    if arguments.n_sources is not None:
        localizer = SourceLocalizer(arguments.n_sources, arguments.distance, **_running(arguments))
        return [localizer, geometry]
    if not scene.n_sources:
        raise ValueError(f"{arguments.scene} has no [[sources]]: add them, or pass --n-sources N")
    return [geometry]


def _running(arguments: Namespace) -> dict[str, Any]:
    return {"n_jobs": arguments.n_jobs, "verbose": arguments.verbose}


def _separator(arguments: Namespace) -> Any:
    separator = _SEPARATORS[arguments.separator](**_running(arguments))
    options = {
        name: value for name in _MODEL_OPTIONS if (value := getattr(arguments, name)) is not None
    }
    for name in options.keys() - separator.get_params().keys():
        raise ValueError(
            f"--{name.replace('_', '-')} does not apply to --separator {arguments.separator}"
        )
    if (chosen := options.get("dictionary", "speech")) != "speech":
        options["dictionary"] = None if chosen.lower() == "none" else Dictionary.load(chosen)
    return separator.set_params(**options)


def _speakers(scene: Scene, separator: Any) -> list[str | None] | None:
    """Match the sources' names to a dictionary's speakers."""
    dictionary = getattr(separator, "dictionary", None)
    if not isinstance(dictionary, Dictionary) or dictionary.is_universal or not scene.n_sources:
        return None
    if unknown := [repr(name) for name in scene.names if name not in dictionary]:
        note(f"warning: the dictionary has no speaker {', '.join(unknown)}: using all its atoms")
    return [name if name in dictionary else None for name in scene.names]
