"""Comparing an exported file with the Keras model that it came from."""

from dataclasses import dataclass

import keras
import numpy as np
from scipy import ndimage

from zoo.data.sources import Images
from zoo.divergence import are_probabilities
from zoo.errors import ZooError
from zoo.runtime import Runner

_FLOAT_TOLERANCE = 2e-3
_LEAST_FIDELITY = 0.8
_MOST_ACCURACY_LOST = 0.1


@dataclass(frozen=True)
class Int8Check:
    """How the int8 file did on photos that did not calibrate it."""

    photos: int
    fidelity: float
    """For a classifier, the float model's belief in the file's answers as a share of its belief in
    its own. For any other model, the correlation of the outputs."""
    float_accuracy: float | None
    int8_accuracy: float | None

    def __str__(self) -> str:
        if self.float_accuracy is None:
            return f"int8 fidelity {self.fidelity:.1%} on {self.photos} photos"
        both = f"float {self.float_accuracy:.1%}, int8 {self.int8_accuracy:.1%}"
        return f"accuracy on {self.photos} of the given photos: {both}"


def check_float(model: keras.Model, runner: Runner) -> float:
    """The largest difference between the outputs on a few made-up images, or an error if it is not rounding."""
    images = _probes(runner.shape)
    expected = keras.ops.convert_to_numpy(model(images, training=False)).astype("float32")
    got = runner(images)
    if not np.isfinite(expected).all():
        raise ZooError("the Keras model returns NaN or infinity")
    if got.shape != expected.shape:
        raise ZooError(f"the file returns shape {got.shape[1:]}, and the Keras model {expected.shape[1:]}")
    difference = float(np.abs(got - expected).max())
    if are_probabilities(expected):  # a saturated softmax would hide wrong logits
        expected, got = (np.log(np.maximum(p, 1e-20)) for p in (expected, got))
    if not np.abs(got - expected).max() <= _FLOAT_TOLERANCE * np.ptp(expected) + 1e-5 * np.abs(expected).max() + 1e-30:
        raise ZooError(f"the file's output differs from the Keras model's by {difference:.2g}")
    return difference


def check_int8(original: Runner, runner: Runner, images: Images, chosen: np.ndarray) -> tuple[Int8Check, float]:
    """The comparison and the largest difference, or an error if accuracy has collapsed."""
    batches = np.array_split(chosen, -(-len(chosen) // 16))
    expected, got = (np.concatenate([run(images.pixels(batch)) for batch in batches]) for run in (original, runner))
    accuracies: list[float | None] = [None, None]
    lost = 0.0
    if are_probabilities(expected):
        fidelity = np.take_along_axis(expected, got.argmax(1)[:, None], 1).sum() / expected.max(1).sum()
        if images.classes is not None:
            truth = images.classes[chosen]
            answers = np.array(original.labels if truth.dtype.kind == "U" and original.labels else range(got.shape[1]))
            if truth.dtype.kind == answers.dtype.kind and np.isin(truth, answers).all():
                before, after = (float(np.mean(answers[scores.argmax(1)] == truth)) for scores in (expected, got))
                accuracies, lost = [before, after], before - after - 1 / len(chosen)
    else:
        fidelity = np.corrcoef(expected.ravel(), got.ravel())[0, 1]
    check = Int8Check(len(chosen), float(fidelity), *accuracies)
    if not fidelity >= _LEAST_FIDELITY or lost > _MOST_ACCURACY_LOST:
        raise ZooError(f"the model collapses in int8 ({check}), so nothing was written: export it as float32")
    return check, float(np.abs(got - expected).max())


def _probes(shape: tuple[int, ...]) -> np.ndarray:
    """Images in 0–255 with coarse, medium and fine structure."""
    rng = np.random.default_rng(0)
    blurred = [ndimage.gaussian_filter(rng.normal(size=shape), (blur, blur, 0)) for blur in (16, 4, 1)]
    return np.stack([(image - image.min()) / (np.ptp(image) or 1) * 255 for image in blurred]).astype("float32")
