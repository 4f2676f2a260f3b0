"""``sksep locate``"""

from argparse import Namespace
from contextlib import nullcontext

from .._estimators.localizer import SourceLocalizer
from .._io.outputs import output_file
from .._values.recording import Recording
from .._values.scene import Scene
from ._console import print_table


def run(arguments: Namespace) -> None:
    scene, output = Scene.from_file(arguments.scene), arguments.output
    recording = Recording.open(arguments.mixtures, scene, channels=arguments.channels)
    localizer = SourceLocalizer(
        arguments.n_sources, arguments.distance, n_jobs=arguments.n_jobs, verbose=arguments.verbose
    )
    inputs = [arguments.scene, *arguments.mixtures]
    with output_file(output, inputs, arguments.force) if output else nullcontext():
        found = localizer.localize(recording)
        if output:
            found.scene.to_file(output)
    columns = {"azimuth": found.scene.azimuth, "elevation": found.scene.elevation}
    print_table(found.scene.names, columns, digits=1)
    if found.ambiguity:
        print(found.ambiguity)
