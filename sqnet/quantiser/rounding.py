"""Rounding a layer's weights so that their errors cancel on typical inputs."""

import numpy as np

from sqnet.golden.fixed import encode
from sqnet.graph.formats import Format

#: Share of the mean variance added to each input's, so that a small sample is not over-trusted.
DAMPING = 0.02


def round_together(weight: np.ndarray, fmt: Format, covariance: np.ndarray) -> np.ndarray:
    """Round one input's weights at a time, and let the inputs still to come make up the error.

    Neighbouring pixels and related features are strongly correlated, so most of it can be made
    up. This is the least-squares update known as optimal brain quantisation. ``covariance`` is
    (groups, fan-in, fan-in), and the groups are rounded side by side.
    """
    groups, fan_in, _ = covariance.shape
    typical = np.trace(covariance, axis1=1, axis2=2)[:, None, None] / fan_in
    damped = covariance / np.where(typical > 0, typical, 1) + DAMPING * np.eye(fan_in)
    # The most varied go first. Standardised inputs tie, which rounding errors must not settle.
    order = np.argsort(-np.diagonal(damped, axis1=1, axis2=2).round(4), kind="stable")
    group = np.arange(groups)[:, None]
    damped = damped[group[..., None], order[:, :, None], order[:, None, :]]
    factor = np.linalg.cholesky(np.linalg.inv(damped))

    exact = weight.reshape(fan_in, groups, -1).swapaxes(0, 1)[group, order].astype(float)
    errors, codes = np.zeros(exact.shape), np.empty(exact.shape, np.int64)
    for i in range(fan_in):
        wanted = exact[:, i] - (factor[:, i : i + 1, :i] @ errors[:, :i])[:, 0]
        # Zeros stay zero: they cost no hardware where weights are constant.
        codes[:, i] = np.where(exact[:, i] == 0, 0, encode(wanted, fmt))
        errors[:, i] = (wanted - codes[:, i] * fmt.step) / factor[:, i, i, None]
    return codes[group, np.argsort(order)].swapaxes(0, 1).reshape(weight.shape)
