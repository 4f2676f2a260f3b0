import numpy as np
from numpy.testing import assert_allclose

from sksep._models.beamformer import beamform


def point_source(rng, n_channels=3):
    """Give ``(5 bins, n_channels, 400 frames)`` of noise from one direction."""
    steering, sound = (
        rng.normal(size=(*shape, 2)).astype(np.float32).view(np.complex64)[..., 0]
        for shape in [(5, n_channels, 1), (5, 1, 400)]
    )
    return steering * sound


def test_it_keeps_a_source_and_nulls_another_that_leaked_into_its_image(rng):
    wanted, other = point_source(rng), point_source(rng)
    holes = np.float32(rng.random(400) < 0.97)
    rough = wanted * holes + np.float32(0.01) * other
    error = np.linalg.norm(beamform(wanted + other, rough) - wanted)
    assert error < 0.5 * np.linalg.norm(rough - wanted)


def test_silence_and_a_turn_of_one_frame_stay_finite(rng):
    sound = point_source(rng, 8)[..., :1]
    assert not beamform(0 * sound, 0 * sound).any()
    assert not beamform(sound, 0 * sound).any()
    assert_allclose(beamform(sound, sound), sound, rtol=0.02)
