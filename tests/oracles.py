"""The papers' equations, written literally and slowly. The fast code must agree with them.

x is (F, N, I), v is (J, F, N), and R is (J, F, I, I).
"""

import numpy as np


def hermitian(a):
    return a.conj().swapaxes(-1, -2)


def outer(x):
    return x[..., :, None] * x[..., None, :].conj()


def trace(a):
    return np.trace(a, axis1=-2, axis2=-1).real


def smoothed(x):
    s = np.pad(outer(x), [(1, 1), (1, 1), (0, 0), (0, 0)], mode="edge")
    s = (s[:-2] + 2 * s[1:-1] + s[2:]) / 4
    return (s[:, :-2] + 2 * s[:, 1:-1] + s[:, 2:]) / 4


def source_covariances(v, r):
    return v[..., None, None] * r[:, :, None]


def wiener(x, v, r):
    sigma_j = source_covariances(v, r)
    return (sigma_j @ np.linalg.inv(sigma_j.sum(axis=0)) @ x[..., None])[..., 0]


def data_loss(observed, sigma):
    return np.sum(np.linalg.slogdet(sigma)[1] + trace(np.linalg.solve(sigma, observed)))


def duong_step(observed, v, r, psi, gamma, m):
    """Eqs. 12 to 16. Also gives the loss before the step."""
    n_channels, n_frames = r.shape[-1], v.shape[-1]
    sigma_j = source_covariances(v, r)
    sigma_x = sigma_j.sum(axis=0)
    w = sigma_j @ np.linalg.inv(sigma_x)
    posterior = w @ observed @ hermitian(w) + (np.eye(n_channels) - w) @ sigma_j
    new_v = trace(np.linalg.inv(r)[:, :, None] @ posterior) / n_channels
    new_r = gamma * psi + (posterior / new_v[..., None, None]).sum(axis=2)
    new_r /= gamma * (m + n_channels) + n_frames
    prior = (m + n_channels) * np.linalg.slogdet(r)[1] + trace(psi @ np.linalg.inv(r))
    return new_v, new_r, data_loss(observed, sigma_x) + gamma * prior.sum()


def mu_step(power, q, d, z, l1):
    """One multiplicative update of Z. power is (I, F, N), q is (F, J, I), z is (J, K, N)."""
    model = np.einsum("fji,fk,jkn->ifn", q, d, z)
    gain = np.einsum("fk,fji,ifn->jkn", d, q, power / model**2)
    cost = np.einsum("fk,fji,ifn->jkn", d, q, 1 / model)
    return z * gain / (cost + l1)


def mu_gain_step(power, q, v):
    model = np.einsum("fji,jfn->ifn", q, v)
    return (
        q * np.einsum("jfn,ifn->fji", v, power / model**2) / np.einsum("jfn,ifn->fji", v, 1 / model)
    )


def em_step(x, h, noise, d, z, l1):
    """One EM step of Ozerov and Févotte (2010), with a latent component for every atom.

    h is (F, I, J) and noise (F,). Gives the new Z and H.
    """
    n_bins, n_channels, n_sources = h.shape
    components = np.einsum("fk,jkn->fnjk", d, z)
    v = components.sum(axis=3)
    sigma = np.einsum("fij,fnj,flj->fnil", h, v, h.conj())
    sigma += noise[:, None, None, None] * np.eye(n_channels)
    gain = hermitian(h)[:, None] @ np.linalg.inv(sigma)
    heard, coupling = (gain @ x[..., None])[..., 0], gain @ h[:, None]

    means = components * heard[..., None]
    spread = components - components**2 * np.einsum("fnjj->fnj", coupling).real[..., None]
    u = np.einsum("fnjk,fk->jkn", abs(means) ** 2 + spread, 1 / d)
    new_z = u / n_bins if not l1 else (np.sqrt(n_bins**2 + 4 * l1 * u) - n_bins) / (2 * l1)

    s = v * heard
    r_xs = np.einsum("fni,fnj->fij", x, s.conj())
    r_ss = outer(s) + v[..., None] * (np.eye(n_sources) - coupling * v[..., None, :])
    return new_z, r_xs @ np.linalg.inv(r_ss.sum(axis=1))


def joint_step(x, widths, d, z, r, mode, background, white, kappa, tuning, damping):
    """One iteration of the default, as docs/method.md gives it. Gives the new D, Z and R.

    d is (J, n_bands, K) and z is (J, K, N). A band is ``widths`` bins that share their variances.
    ``background`` is a fixed covariance, (F, I, I). ``white`` is the inverse of the covariance that
    each bin is whitened by, in whose metric the level of R is measured.
    """
    n_adaptive, beside, haste = tuning.n_adaptive, tuning.beside, tuning.haste
    d_by_bin = np.repeat(d, widths, axis=1)
    v = d_by_bin @ z
    p = np.linalg.inv(source_covariances(v, r).sum(axis=0) + background[:, None])
    a, b = (trace(r[:, :, None] @ inner) for inner in (p @ outer(x) @ p, p))

    def with_neighbours(terms):
        padded = np.pad(terms, [(0, 0), (0, 0), (1, 1)])
        return terms + beside * (padded[..., :-2] + padded[..., 2:])

    gain, cost = (with_neighbours(z * (d_by_bin.swapaxes(1, 2) @ s)) for s in (a, b))
    new_z = z * gain / cost * (1 - haste + haste * np.minimum(gain / cost, 2))

    starts = np.cumsum(widths) - widths
    gain, cost = (np.add.reduceat(s @ z.swapaxes(1, 2), starts, axis=1) for s in (a, b))
    is_adaptive = np.arange(d.shape[2]) >= d.shape[2] - n_adaptive
    new_d = np.where(is_adaptive, d * np.sqrt(gain / cost), d)

    c = tuning.inertia[0] + tuning.inertia[1] * np.minimum(1, v * b).sum(axis=2)[..., None, None]
    gradient = (v[..., None, None] * (p @ outer(x) @ p - p)).sum(axis=2)
    new_r = (kappa * mode + c * r + r @ gradient @ r) / (kappa + c)
    growth = trace(white @ new_r) / trace(white @ r)
    return new_d, new_z, new_r / (1 + damping * (growth - 1))[..., None, None]


def ring_on(v, r, lasting, echoed):
    before = np.concatenate([v[..., :1], v[..., :-1]], axis=2)
    rung, levels = v + lasting * np.sqrt(v * before) + echoed * before, trace(r)[..., None]
    return rung * (levels * v).sum(axis=0) / (levels * rung).sum(axis=0)
