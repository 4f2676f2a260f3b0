"""``sksep learn-dictionary``"""

from argparse import Namespace
from pathlib import Path

from .._basics.checks import check_names
from .._estimators.dictionary_learner import DictionaryLearner
from .._io.audio import AudioReader, audio_files
from .._io.outputs import output_file
from .._values.recording import Recording


def run(arguments: Namespace) -> None:
    # A link keeps its own name, but "." and ".." have none.
    names = [(f.resolve() if f.name in ("", "..") else f).name for f in arguments.speakers]
    check_names("the speakers' folder names", names)
    files = [
        (name, path)
        for name, folder in zip(names, arguments.speakers, strict=True)
        for path in audio_files(folder)
    ]
    learner = DictionaryLearner(
        arguments.n_atoms, arguments.n_iter, n_jobs=arguments.n_jobs, verbose=arguments.verbose
    )
    with output_file(arguments.output, [path for _, path in files], arguments.force):
        dictionary = learner.fit([_voice(name, path) for name, path in files]).dictionary_
        dictionary = dictionary.pooled() if arguments.pooled else dictionary
        dictionary.save(arguments.output)
    print(f"{arguments.output}: {dictionary}")


def _voice(name: str, path: Path) -> Recording:
    reader = AudioReader(path, ordered=False)
    return Recording(reader.read(), reader.sample_rate, speakers=[name])
