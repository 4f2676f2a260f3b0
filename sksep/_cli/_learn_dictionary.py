"""``sksep learn-dictionary``"""

from argparse import Namespace

from .._basics.checks import check_names
from .._estimators.dictionary_learner import DictionaryLearner
from .._io.audio import audio_files
from .._io.outputs import check_outputs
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
    check_outputs([arguments.output], [path for _, path in files], arguments.force)
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    learner = DictionaryLearner(
        arguments.n_atoms, arguments.n_iter, n_jobs=arguments.n_jobs, verbose=arguments.verbose
    )
    dictionary = learner.fit(
        [Recording.from_file(path, speakers=[name]) for name, path in files]
    ).dictionary_
    dictionary = dictionary.pooled() if arguments.pooled else dictionary
    dictionary.save(arguments.output)
    print(f"{arguments.output}: {dictionary}")
