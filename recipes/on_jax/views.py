"""Random views of photos, made on the accelerator. The teacher answers for each view, so any is fair."""

import jax
import jax.numpy as jnp
import numpy as np

from .networks import Array

_LEAST_SIDE, _ASPECT, _COLOUR = 0.55, 0.2, 0.25


@jax.jit
def views(photos: Array, seed: int, mixed: float) -> Array:
    """Cropped, mirrored and recoloured. The share `mixed` is blended with, or takes a patch of, another photo."""
    count, side = photos.shape[:2]
    draws = jax.random.uniform(jax.random.key(seed), (16, count))
    extent = (_LEAST_SIDE + (1 - _LEAST_SIDE) * draws[0]) * jnp.exp(np.array([[1], [-1]]) * _ASPECT * (draws[1] - 0.5))
    extent = jnp.minimum(extent, 1)
    rows, columns = (_cubic(side, extent[axis], draws[2 + axis]) for axis in (0, 1))
    columns = jnp.where(draws[4, :, None, None] < 0.5, columns[:, ::-1], columns)
    x = jnp.einsum("nhwc,nih,njw->nijc", photos.astype("float32"), rows, columns)

    brightness, contrast, saturation = 1 + _COLOUR * (2 * draws[5:8, :, None, None, None] - 1)
    grey = x.mean(3, keepdims=True)
    x = jnp.clip(brightness * ((grey + saturation * (x - grey) - 115) * contrast + 115), 0, 255)

    place = jnp.linspace(0, 1, side)
    down, across = (abs(place - draws[8 + axis, :, None]) < 0.15 + 0.3 * draws[10 + axis, :, None] for axis in (0, 1))
    kind, blend = draws[12:14, :, None, None]
    other = jnp.where(kind < mixed / 2, blend / 2, (kind < mixed) * (down[:, :, None] & across[:, None]))[..., None]
    return x + other * (jnp.roll(x, 1, 0) - x)


def _cubic(side: int, extent: Array, offset: Array) -> Array:
    """For each photo, the matrix that stretches the share `extent` of an axis over all of it (Keys, 1981)."""
    centres = jnp.arange(side) + 0.5
    sources = (side * offset * (1 - extent))[:, None] + extent[:, None] * centres
    gap = abs(sources[:, :, None] - centres)
    weights = jnp.where(gap < 1, (1.5 * gap - 2.5) * gap**2 + 1, (gap < 2) * (((2.5 - gap / 2) * gap - 4) * gap + 2))
    return weights / weights.sum(2, keepdims=True)
