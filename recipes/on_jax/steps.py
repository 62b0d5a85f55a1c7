"""The optimiser: Muon (Jordan et al., 2024) for convolutions that mix channels, and Adam for the rest.

Normalisation follows every convolution, so only the direction of a filter counts. Filters are held at
length 1, which makes the rate the angle of a step and leaves no weight decay to tune.
"""

import jax
import jax.numpy as jnp

from .networks import Array

_MOMENTUM, _SQUARES_DECAY = 0.9, 0.99


def adam(gradient: Array, mean: Array, square: Array, step: Array) -> tuple[Array, Array, Array]:
    """The direction of step number `step`, from 1, and the new moments."""
    mean = _MOMENTUM * mean + (1 - _MOMENTUM) * gradient
    square = _SQUARES_DECAY * square + (1 - _SQUARES_DECAY) * jnp.square(gradient)
    return mean / (1 - _MOMENTUM**step) * jax.lax.rsqrt(square / (1 - _SQUARES_DECAY**step) + 1e-20), mean, square


def orthogonalised(kernels: list[Array]) -> list[Array]:
    """Each kernel with its singular values brought near 1. Groups stay apart, as do the zeros that pad the batch."""
    matrices = [kernel.reshape(-1, kernel.shape[-1]) for kernel in kernels]
    wide = [matrix.T if matrix.shape[0] > matrix.shape[1] else matrix for matrix in matrices]
    rows, columns = map(max, zip(*(matrix.shape for matrix in wide), strict=True))
    x = jnp.stack([jnp.pad(matrix, [(0, rows - matrix.shape[0]), (0, columns - matrix.shape[1])]) for matrix in wide])
    x *= jax.lax.rsqrt(jnp.square(x).sum((1, 2), keepdims=True) + 1e-30)
    for _ in range(5):
        gram = x @ x.mT
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    results = [x[index, : matrix.shape[0], : matrix.shape[1]] for index, matrix in enumerate(wide)]
    return [
        (result if result.shape == matrix.shape else result.T).reshape(kernel.shape)
        for result, matrix, kernel in zip(results, matrices, kernels, strict=True)
    ]


def lengths(kernel: Array) -> Array:
    """Of each filter. A depthwise kernel has its filters on the third axis."""
    axes = (0, 1) if kernel.shape[3] == 1 else (0, 1, 2)
    return ((kernel**2).sum(axes, keepdims=True) + 1e-12) ** 0.5
