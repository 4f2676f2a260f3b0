"""The traps in numba, threadpoolctl, joblib and pyroomacoustics."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pyroomacoustics as pra
import pytest
import threadpoolctl
from numpy.testing import assert_allclose

import sksep
from sksep import Room, Scene
from sksep._engine import jobs, threads
from sksep._engine.threads import Threads, blas_threads
from sksep._values.pyroomacoustics import first_paths
from sksep.datasets import room_responses

PROBE = """
from .lanes import kernel
from .constant import VALUE

@kernel
def probe():
    return VALUE
"""


def test_the_kernel_cache_survives_upgrades_damage_and_a_full_disk(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__", "data")
    shutil.copytree(Path(sksep.__file__).parent, tmp_path / "sksep", ignore=ignore)
    kernels = tmp_path / "sksep" / "_kernels"
    (kernels / "probe.py").write_text(PROBE)

    def run(value, first=""):
        (kernels / "constant.py").write_text(f"VALUE = {value}")
        code = "from sksep._kernels.probe import probe\n"
        code += f"{first}\nprint(probe(), len(probe.stats.cache_hits))"
        settings = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        output = subprocess.check_output([sys.executable, "-Bc", code], cwd=tmp_path, env=settings)
        return tuple(map(int, output.split()))

    assert run(1) == (1, 0)
    assert run(2) == (2, 0)
    for index in tmp_path.glob("cache/*/*.nbi"):
        index.write_bytes(b"")
    assert run(2) == (2, 0)
    assert run(2) == (2, 1)
    # A file in the folder's place stops every write, even those of root.
    block = "import shutil; shutil.rmtree('cache'); open('cache', 'w').close()"
    assert run(2, block) == (2, 0)


def test_calls_that_overlap_in_threads_leave_blas_as_it_was():
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def first():
        with Threads():
            first_in.set()
            assert second_in.wait(30)
        first_out.set()

    def second():
        assert first_in.wait(30)
        with Threads() as pool:
            second_in.set()
            assert first_out.wait(30)
            return pool.map(lambda _: blas_threads(), [0])

    before = blas_threads()
    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(first), pool.submit(second)]
        assert [call.result() for call in calls] == [None, [1]]
    assert blas_threads() == before


def test_a_blas_that_cannot_be_seen_follows_the_limit_of_a_worker(monkeypatch):
    unseen = threadpoolctl.ThreadpoolController().select(internal_api="accelerate")
    monkeypatch.setattr(threads, "_blas", lambda: unseen)
    monkeypatch.setattr(jobs, "_cpu_count", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    assert jobs.n_cores(None) == 8
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", "2")
    assert jobs.n_cores(None) == 2


def test_any_backend_that_is_named_gets_the_work():
    def where(item, pool):
        return os.getpid(), pool.count

    assert {pid for pid, _ in jobs.map_jobs(where, [0, 1], 2, False)} == {os.getpid()}
    with joblib.parallel_config("loky"):
        for pid, count in jobs.map_jobs(where, [0, 1], 2, False):
            assert (pid != os.getpid(), count) == (True, 1)


def furnished(room, **source):
    room.add_microphone_array(np.transpose([[1.9, 1.6, 1.4], [2.1, 1.6, 1.4]]))
    room.add_source([1, 1, 1], **source)
    return room


@pytest.mark.parametrize(("ray_tracing", "absorption"), [(False, 1), (True, 0.3)])
def test_a_ray_traced_room_is_not_anechoic(ray_tracing, absorption):
    room = pra.ShoeBox([4, 3, 2], materials=pra.Material(0.3), max_order=0, ray_tracing=ray_tracing)
    assert Scene.from_pyroomacoustics(furnished(room)).room.absorption == absorption


def test_what_a_scene_cannot_hold_is_refused():
    def box():
        return pra.ShoeBox([4, 3, 2], materials=pra.Material(0.3))

    Scene.from_pyroomacoustics(furnished(box(), directivity=pra.Omnidirectional()))
    with pytest.raises(ValueError, match="directivities"):
        Scene.from_pyroomacoustics(furnished(box(), directivity=pra.Cardioid([1, 0, 0])))
    screen = pra.wall_factory(np.array([[3, 3, 3, 3], [1, 2, 2, 1], [0, 0, 1, 1]]), [0.3], [0])
    assert Scene.from_pyroomacoustics(furnished(pra.Room(box().walls))).room.volume == 24
    with pytest.raises(ValueError, match="partition"):
        Scene.from_pyroomacoustics(furnished(pra.Room([*box().walls, screen])))


def test_an_echo_from_a_corner_counts_once():
    box = Room.shoebox((4, 4, 3), absorption=0.3)
    same = Room.polygon(box.corners[::-1], 3, absorption=0.3)
    microphones, sources = np.array([[1, 1, 1.2], [1.3, 0.9, 1.2]]), np.array([[2, 2, 1.4]])
    lengths = [first_paths(room, microphones, sources, 30).lengths for room in (box, same)]
    assert_allclose(*lengths, atol=1e-4)
    responses = [room_responses(Scene(microphones, sources, room), 8000, 2) for room in (box, same)]
    assert_allclose(*responses, atol=1e-3 * responses[0].max())
