"""Every clamp and bound of the geometry, each with its reason."""

import math

import torch
from torch import Tensor

TINY = 1e-20
"""Floor under a square root or a divisor. Its square and its inverse root both fit float32."""

EXACT_HALF_ANGLE = 2.5
"""Hyperbolic points are exact up to the angle 5 from the origin, and approach 6 beyond it."""

CURVATURE_RANGE = (1e-6, 1e4)
"""A learned curvature stays this far from zero, where it would divide, and from overflow."""


def root(x: Tensor) -> Tensor:
    """Square root with a finite gradient at zero, and at the negative values that rounding leaves there."""
    return x.clamp_min(TINY).sqrt()


def bound_half_angle(half_angle: Tensor) -> Tensor:
    """Bend hyperbolic half angles smoothly towards 3.

    Inner products of points further out cancel in float32: at the angle 8 the error is the whole distance.
    """
    excess = (half_angle - EXACT_HALF_ANGLE).relu()  # a clamp's gradient at the joint depends on torch's release
    return half_angle.where(half_angle <= EXACT_HALF_ANGLE, EXACT_HALF_ANGLE) + 0.5 * torch.tanh(2 * excess)


def before_antipode(haversine: Tensor) -> Tensor:
    """Keep sin²(θ/2) below 1, where the sphere's distance has an infinite derivative."""
    return haversine.clamp_max(1 - 4 * torch.finfo(haversine.dtype).eps)


def bounded_exp(x: Tensor) -> Tensor:
    """Exponential for learned curvatures and scales, within :data:`CURVATURE_RANGE`."""
    low, high = CURVATURE_RANGE
    return x.clamp(math.log(low), math.log(high)).exp()
