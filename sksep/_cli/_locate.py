"""``sksep locate``"""

from argparse import Namespace

from .._estimators.localizer import SourceLocalizer
from .._io.outputs import check_outputs
from .._values.recording import Recording
from .._values.scene import Scene
from ._console import print_table


def run(arguments: Namespace) -> None:
    recording = Recording.open(arguments.mixtures, Scene.from_file(arguments.scene))
    if arguments.output:
        check_outputs([arguments.output], [arguments.scene, *arguments.mixtures], arguments.force)
    localizer = SourceLocalizer(
        arguments.n_sources, arguments.distance, n_jobs=arguments.n_jobs, verbose=arguments.verbose
    )
    found = localizer.localize(recording)
    if arguments.output:
        found.scene.to_file(arguments.output)
    columns = {"azimuth": found.scene.azimuth, "elevation": found.scene.elevation}
    print_table(found.scene.names, columns, digits=1)
    if found.ambiguity:
        print(found.ambiguity)
