import copy
import doctest
import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest

import sksep
from sksep import Prior, Recording, datasets, metrics

CLASSES = {
    f"{package.__name__}.{name}": value
    for package in (sksep, metrics, datasets)
    for name in package.__all__
    if isinstance(value := getattr(package, name), type)
}


class Mine(sksep.RoomGeometryPrior):
    pass


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_pickles_under_its_public_name_and_keeps_its_source(name):
    cls = CLASSES[name]
    assert f"class {cls.__name__}" in inspect.getsource(cls)
    found = doctest.DocTestFinder().find(sys.modules[cls.__module__])
    assert any(test.name.endswith(f".{cls.__name__}") for test in found)
    if not inspect.isabstract(cls):
        pickled = pickle.dumps(cls.__new__(cls))
        assert name.encode() in pickled
        assert b"sksep._" not in pickled
        assert type(pickle.loads(pickled)) is cls


@pytest.mark.parametrize("protocol", [2, 5])
def test_what_users_hold_names_no_private_module(recording, images, protocol):
    separator = sksep.FullRankMAPSeparator(n_iter=1).fit([recording])
    for value in [
        recording,
        separator,
        sksep.separate(separator, recording),
        Prior.from_responses(np.ones((1, 9, 2)), 8000),
        Prior.from_recordings([Recording(images[0], 16000)]),
        metrics.sdr_scorer,
        metrics.bss_eval(images, images, filter_length=2),
        Mine(3),
    ]:
        pickled = pickle.dumps(value, protocol)
        assert b"sksep._" not in pickled
        for twin in pickle.loads(pickled), copy.copy(value), copy.deepcopy(value):
            assert (type(twin), repr(twin)) == (type(value), repr(value))


def test_a_value_that_was_never_asked_for_by_name_is_covered():
    code = "import pickle, sksep.datasets as d; print(pickle.dumps(d.duong_scene()))"
    pickled = subprocess.check_output([sys.executable, "-c", code])
    assert b"sksep.Room" in pickled
    assert b"sksep._" not in pickled
