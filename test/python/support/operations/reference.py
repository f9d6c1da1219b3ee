"""The operations in float64, from their definitions."""

import itertools

import numpy as np


def _windows(size, pre, post, window, stride, dilation):
    """For each place in the window: that place, and the elements of the padded image that it meets."""
    out = [
        1 + (n + a + b - d * (k - 1) - 1) // s for n, a, b, k, s, d in zip(size, pre, post, window, stride, dilation)
    ]
    for place in itertools.product(*map(range, window)):
        met = [slice(p * d, p * d + (n - 1) * s + 1, s) for p, d, n, s in zip(place, dilation, out, stride)]
        yield (..., *place), (..., *met)


def _pad(x, pre, post, value=0):
    return np.pad(x, [(0, 0), (0, 0), *zip(pre, post)], constant_values=value)


def convolution(x, w, pre, post, stride, dilation, dy=None):
    """Gives Y or, with `dy`, DX and DW."""
    groups = x.shape[1] // w.shape[1]

    def split(array, axis):
        return array.reshape(*array.shape[:axis], groups, -1, *array.shape[axis + 1 :])

    padded, filters = split(_pad(x, pre, post), 1), split(w, 0)
    windows = list(_windows(x.shape[2:], pre, post, w.shape[2:], stride, dilation))
    if dy is None:
        y = sum(np.einsum("ngc...,gkc->ngk...", padded[met], filters[place]) for place, met in windows)
        return y.reshape(len(x), len(w), *y.shape[3:])
    dx, dw, dy = np.zeros_like(padded), np.zeros_like(filters), split(dy, 1)
    for place, met in windows:
        dx[met] += np.einsum("ngk...,gkc->ngc...", dy, filters[place])
        dw[place] = np.einsum("ngks,ngcs->gkc", *(a.reshape(*a.shape[:3], -1) for a in (dy, padded[met])))
    inside = (..., *(slice(a, a + n) for a, n in zip(pre, x.shape[2:])))
    return dx[inside].reshape(x.shape), dw.reshape(w.shape)


def pooling_windows(x, window, stride, padding, fill):
    """The elements of each window, along a new first axis."""
    padded = _pad(x, padding, padding, fill)
    return np.stack(
        [padded[met] for _, met in _windows(x.shape[2:], padding, padding, window, stride, [1] * len(window))]
    )


def statistics(x, axes, epsilon, centered=True):
    mean = x.mean(axes, keepdims=True) * centered
    return mean, 1 / np.sqrt(((x - mean) ** 2).mean(axes, keepdims=True) + epsilon)


def norm_gradients(dy, x, scale, mean, inverse, axes, centered=True):
    normal, g = (x - mean) * inverse, dy * scale
    dx = inverse * (g - centered * g.mean(axes, keepdims=True) - normal * (g * normal).mean(axes, keepdims=True))
    shared = tuple(axis for axis, size in enumerate(scale.shape) if size == 1)
    return dx, (dy * normal).sum(shared, keepdims=True), dy.sum(shared, keepdims=True)


def rope(x, angles, scale=1.0):
    width = angles.shape[-1]
    turn = angles[:, 0, 0, : width // 2]
    low, high = np.split(x[..., -width:], 2, -1)
    rotated = [low * np.cos(turn) - high * np.sin(turn), high * np.cos(turn) + low * np.sin(turn)]
    return scale * np.concatenate([x[..., : x.shape[-1] - width], *rotated], -1)
