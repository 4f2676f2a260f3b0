"""``sksep train-refiner``"""

from argparse import Namespace

from .._io.audio import audio_files
from .._io.outputs import output_file
from ._console import print_paths


def run(arguments: Namespace) -> None:
    from ..training import train_refiner  # It loads PyTorch, which is an extra.

    with output_file(arguments.output, audio_files(arguments.data), arguments.force):
        train_refiner(
            arguments.data,
            arguments.output,
            noise=arguments.noise,
            n_steps=arguments.n_steps,
            batch_size=arguments.batch_size,
            device=arguments.device,
            n_jobs=arguments.n_jobs,
            random_state=arguments.seed,
            verbose=arguments.verbose,
        )
    print_paths([arguments.output])
