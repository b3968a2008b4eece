import numba
import numpy as np
import pytest

from pykeen_mixed.kernels import elementary

RANGES = {
    "exp": (np.exp, -np.geomspace(1e-8, 50, 2000), 4e-6),
    "log1p": (np.log1p, np.geomspace(1e-12, 1e12, 2000), 1e-6),
    "tanh": (np.tanh, np.r_[np.geomspace(1e-9, 40, 1000), -np.geomspace(1e-9, 40, 1000)], 1e-6),
    "arcsin_of_root": (lambda x: np.arcsin(x**0.5), np.r_[np.geomspace(1e-20, 1, 1000), np.linspace(0, 1, 1000)], 1e-6),
}


@pytest.mark.parametrize("name", RANGES)
def test_each_is_within_float32s_error_and_keeps_a_nan(name):
    (exact, points, tolerance), function = RANGES[name], getattr(elementary, name)

    def apply(x):
        for i in range(len(x)):
            x[i] = function(x[i])

    points = np.r_[points, np.nan].astype(np.float32)
    expected = exact(points.astype(np.float64))
    numba.njit(apply)(points)
    np.testing.assert_allclose(points, expected, rtol=tolerance, equal_nan=True)
