import numpy as np
import pytest
from numpy.testing import assert_allclose

from sksep._kernels.hermitian import pack
from sksep._models.density import DirectionDensity


@pytest.mark.parametrize("n_channels", [2, 3, 9])
def test_it_is_the_angular_gaussian(rng, n_channels):
    roots, x = (
        rng.normal(size=(*shape, 2)).view(complex)[..., 0]
        for shape in [(4, 3, n_channels, 12), (4, n_channels, 32)]
    )
    covariances = roots @ roots.conj().mT
    forms = np.einsum("fin,fjik,fkn->jfn", x.conj(), np.linalg.inv(covariances), x).real
    expected = -n_channels * np.log(forms) - np.linalg.slogdet(covariances)[1].T[..., None]
    found = DirectionDensity.of(pack(covariances))(x.astype(np.complex64))
    assert_allclose(found, expected, atol=1e-4)
