"""``sksep locate``"""

from argparse import Namespace

from .._estimators.localizer import SourceLocalizer
from .._io.audio import AudioReader
from .._io.outputs import check_outputs
from .._tasks.files import file_setup, locate_file
from .._values.scene import Scene
from ._console import print_table


def run(arguments: Namespace) -> None:
    scene, reader = Scene.from_file(arguments.scene), AudioReader(arguments.mixtures)
    if arguments.output:
        check_outputs([arguments.output], [arguments.scene, *reader.paths], arguments.force)
    setup = file_setup(reader, scene)
    localizer = SourceLocalizer(
        arguments.n_sources, arguments.distance, n_jobs=arguments.n_jobs, verbose=arguments.verbose
    )
    found = locate_file(localizer, reader, setup)
    if arguments.output:
        found.scene.to_file(arguments.output)
    columns = {"azimuth": found.scene.azimuth, "elevation": found.scene.elevation}
    print_table(found.scene.names, columns, digits=1)
    if found.ambiguity:
        print(found.ambiguity)
