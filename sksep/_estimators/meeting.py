"""The pipeline for a conversation."""

from sklearn.pipeline import Pipeline, make_pipeline

from .._basics.checks import check_choice
from .dereverberator import Dereverberator
from .diarizer import Diarizer
from .full_rank import FullRankMAPSeparator


def meeting_pipeline(
    n_sources: int | str = "auto",
    dereverberate: bool = True,
    *,
    n_jobs: int | None = None,
    verbose: int | None = None,
) -> Pipeline:
    """Make the pipeline that turns a conversation into one image for each person, and the noise.

    It needs nothing but the audio. Turns or a scene are used if the recording has them.

    Parameters
    ----------
    n_sources : int or "auto", default="auto"
        The number of people who speak.
    dereverberate : bool, default=True
        Take out the late reverberation, which speech recognisers stumble on. The images then sum
        to the output of :class:`Dereverberator`, and not to the recording.
    n_jobs, verbose : optional
        Passed to each step.

    Returns
    -------
    sklearn.pipeline.Pipeline
        Its steps are ``diarizer``, ``dereverberator`` if there is one, and
        ``fullrankmapseparator``. The diarizer comes first, as it tells seats by their echoes.

    Examples
    --------
    >>> from sksep import Recording, meeting_pipeline, separate
    >>> from sksep.datasets import make_conversations, table_scene
    >>> [known], _ = make_conversations(table_scene(4, [20, 150], t60=0.2), duration=15)
    >>> result = separate(meeting_pipeline(), Recording(known.audio, known.sample_rate))
    >>> result.names
    ('talker1', 'talker2', 'noise')
    """
    check_choice("dereverberate", dereverberate, [False, True])
    drying = [Dereverberator(n_jobs=n_jobs, verbose=verbose)] if dereverberate else []
    return make_pipeline(
        Diarizer(n_sources, n_jobs=n_jobs, verbose=verbose),
        *drying,
        FullRankMAPSeparator(
            noise=True, refiner="speech", dry=dereverberate, n_jobs=n_jobs, verbose=verbose
        ),
    )
