import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sksep import DictionaryLearner, MultichannelNMFSeparator, RoomGeometryPrior, separate


def pipeline(n_echoes=0, **parameters):
    return make_pipeline(RoomGeometryPrior(n_echoes), MultichannelNMFSeparator(**parameters))


@pytest.fixture(scope="module")
def own(voices):
    return DictionaryLearner(12, n_iter=30).fit(voices).dictionary_


@pytest.mark.parametrize("gamma", [0, "auto"])
@pytest.mark.parametrize("transfer", ["prior", "learn"])
def test_ems_loss_never_rises(separake, gamma, transfer):
    fitted = pipeline(2, gamma=gamma, transfer=transfer, n_iter=30).fit(separake[0])
    assert (np.diff(separate(fitted, separake[0][0]).loss) < 0).all()


@pytest.mark.parametrize("solver", ["em", "mu"])
def test_echoes_help(separake, own, solver):
    none, six = (pipeline(k, dictionary=own, solver=solver).fit(separake[0]) for k in (0, 6))
    assert six.score(*separake) > none.score(*separake) + 0.5


def test_mu_says_that_it_needs_echoes_or_speakers(separake):
    X = separake[0][:1]
    with pytest.raises(ValueError, match="universal dictionary and no echoes"):
        pipeline(solver="mu", n_iter=5).fit_transform(X)


def test_a_speaker_missing_from_a_given_dictionary_is_named(recording, own):
    misspelt = recording.replace(speakers=["baker", "pilott", None, "keeper"])
    with pytest.raises(ValueError, match=r"no speaker 'pilott'.* are 'pilot'"):
        MultichannelNMFSeparator(own).fit([misspelt])
    [images] = MultichannelNMFSeparator(own.pooled(), n_iter=2).fit_transform([misspelt])
    assert len(images) == 4


def test_a_learner_is_searched_and_pools_for_speakers_it_has_not_heard(separake):
    X = [r.replace(speakers=[f"a{k}", f"b{k}"]) for k, r in enumerate(separake[0])]
    estimator = pipeline(6, dictionary=DictionaryLearner(n_iter=10), n_iter=30)
    grid = {"multichannelnmfseparator__dictionary__n_atoms": [2, 6]}
    search = GridSearchCV(estimator, grid, cv=2, error_score="raise").fit(X, separake[1])
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert np.isfinite(search.best_score_)
    assert search.best_estimator_[-1].dictionary_.speakers == ("a0", "b0", "a1", "b1")
