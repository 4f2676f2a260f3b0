"""The estimators among scikit-learn's own tools, in one process and in several."""

import os
import subprocess
import sys

import joblib
import numpy as np
import pytest
import threadpoolctl
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    RandomizedSearchCV,
    cross_validate,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import estimator_checks

import sksep
from sksep import BinaryMaskSeparator, FullRankMAPSeparator, Recording, RoomGeometryPrior, separate
from sksep._engine.jobs import map_jobs
from sksep._engine.threads import blas_threads
from sksep.metrics import bss_eval_scorer, sdr_scorer

GRID = {"fullrankmapseparator__gamma": [0.3, 10], "roomgeometryprior__n_echoes": [0, 2]}


@pytest.fixture(scope="module")
def mixed(duong, separake):
    """Recordings of different lengths, arrays and rooms."""
    return [
        [part[k] for k in (0, 1) for part in parts] for parts in zip(duong, separake, strict=True)
    ]


def pipeline(**options):
    return make_pipeline(RoomGeometryPrior(), FullRankMAPSeparator(n_iter=4), **options)


def scores(X, y, n_jobs):
    search = GridSearchCV(
        pipeline(), GRID, scoring=sdr_scorer, cv=2, n_jobs=n_jobs, error_score="raise"
    )
    return search.fit(X, y).cv_results_["mean_test_score"]


@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_mixin_order",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_get_params_invariance",
        "check_set_params",
    ],
)
@pytest.mark.parametrize(
    "estimator",
    [
        RoomGeometryPrior(),
        FullRankMAPSeparator(),
        sksep.MultichannelNMFSeparator(),
        BinaryMaskSeparator(),
        sksep.DictionaryLearner(),
        sksep.SourceLocalizer(2),
    ],
    ids=repr,
)
def test_the_checks_that_need_no_matrix_pass(estimator, check):
    assert getattr(estimator_checks, check)(type(estimator).__name__, estimator) is None


def test_a_pipeline_with_memory_gives_the_same(mixed, tmp_path):
    expected = pipeline().fit_transform(mixed[0])
    for _ in range(2):
        for pair in zip(
            pipeline(memory=str(tmp_path)).fit_transform(mixed[0]), expected, strict=True
        ):
            assert_array_equal(*pair)


def test_several_metrics_and_the_separator_itself_are_searched(mixed):
    steps = Pipeline([("prior", RoomGeometryPrior()), ("separator", "passthrough")])
    grid = {"separator": [BinaryMaskSeparator(), FullRankMAPSeparator(n_iter=8)]}
    search = RandomizedSearchCV(
        steps, grid, n_iter=2, scoring=bss_eval_scorer, refit="sdr", cv=2, error_score="raise"
    )
    search.fit(*mixed)
    assert isinstance(search.best_params_["separator"], FullRankMAPSeparator)
    assert np.isfinite(search.cv_results_["mean_test_sar"]).all()
    assert_array_equal(separate(search, mixed[0][0]).images, search.transform(mixed[0][:1])[0])


def test_halving_spends_iterations(mixed):
    resource = "fullrankmapseparator__n_iter"
    search = HalvingGridSearchCV(
        pipeline(),
        GRID,
        resource=resource,
        min_resources=2,
        max_resources=6,
        cv=2,
        error_score="raise",
    )
    assert search.fit(*mixed).n_resources_ == [2, 6]
    assert search.best_score_ > 3


def test_one_recording_can_be_its_own_fold(recording, images):
    found = cross_validate(pipeline(), [recording], [images], cv=[([0], [0])], error_score="raise")
    assert found["test_score"] == pytest.approx(
        [pipeline().fit([recording]).score([recording], [images])]
    )


class Counted(Recording):
    """Leaves a line in a file whenever it arrives in another process."""

    def __setstate__(self, state):
        super().__setstate__(state)
        with open(state["log"], "a") as log:  # noqa: PTH123
            print(os.getpid(), file=log)


def test_one_process_two_processes_and_dask_agree(mixed, tmp_path):
    X, y = mixed
    expected = scores(X, y, 1)
    assert len(set(expected)) == 4
    assert_allclose(scores(X, y, 2), expected, rtol=1e-12)

    X = [Counted._of(**vars(X[0]), log=str(tmp_path / "arrivals")), *X[1:]]
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:
        assert set(client.run(blas_threads).values()) == {1}
        with joblib.parallel_config("dask", scatter=[X, y]):
            assert_allclose(scores(X, y, None), expected, rtol=1e-12)
        workers = [str(pid) for pid in client.run(os.getpid).values()]
        arrivals = (tmp_path / "arrivals").read_text().split()
        assert [arrivals.count(pid) for pid in workers] == [1, 1]

        with joblib.parallel_config("dask"):
            remote = pipeline().fit_transform(mixed[0])
    for pair in zip(remote, pipeline().fit_transform(mixed[0]), strict=True):
        assert_array_equal(*pair)


def python(code):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout


def test_importing_and_help_load_nothing_heavy():
    code = "import sys, sksep._cli; sksep._cli.build_parser(); print('numpy' in sys.modules)"
    assert python(code) == "False\n"


def test_a_second_process_compiles_nothing(recording):
    FullRankMAPSeparator().fit_transform([recording])
    code = """
from numba.core import event
from sksep import FullRankMAPSeparator, RoomGeometryPrior, datasets
X, y = datasets.make_mixtures(datasets.duong_scene(0.1), duration=0.5)
with event.install_recorder("numba:compile") as compiled:
    FullRankMAPSeparator().fit_transform(RoomGeometryPrior().transform(X))
print(len(compiled.buffer))
"""
    assert python(code) == "0\n"


def threads_used(item, threads):
    return threads.count


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores")
def test_cores_are_used_and_never_oversubscribed():
    with threadpoolctl.threadpool_limits(2):
        assert map_jobs(threads_used, [0], None, False) == [2]
        assert map_jobs(threads_used, [0], 1, False) == [1]
        assert map_jobs(threads_used, [0] * 8, None, False) == [1] * 8
    with threadpoolctl.threadpool_limits(1):
        assert map_jobs(threads_used, [0], None, False) == [1]
    tasks = [joblib.delayed(map_jobs)(threads_used, [0], None, False)] * 2
    for backend in "loky", "threading":
        assert joblib.Parallel(joblib.cpu_count(), backend)(tasks) == [[1], [1]]
