"""The last layer of a classifier, which carries its labels."""

from collections.abc import Sequence
from typing import Any

import keras

from .versioning import Versioned


@keras.saving.register_keras_serializable("zoo")
class Probabilities(Versioned):
    """A softmax that knows the name of each class, so that the names survive saving and export.

    >>> layer = Probabilities(["cat", "dog"])
    """

    def __init__(self, labels: Sequence[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.labels = tuple(str(label) for label in labels)
        if broken := [label for label in self.labels if not label or "\n" in label or "\r" in label]:
            raise ValueError(f"Expected each label to be one line of text. Received {broken[0]!r}.")

    def build(self, input_shape: Sequence[int]) -> None:
        if input_shape[-1] != len(self.labels):
            raise ValueError(
                f"Expected one logit for each of {len(self.labels)} labels. "
                f"Received an input of shape {tuple(input_shape)}."
            )

    def call(self, inputs: Any) -> Any:
        return keras.activations.softmax(inputs)

    def compute_output_shape(self, input_shape: Sequence[int]) -> Sequence[int]:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"labels": list(self.labels)}


def labels_of(model: keras.Model) -> list[str] | None:
    """The labels of a model that ends in `Probabilities`; `None` for any other model."""
    last = model.layers[-1]
    if isinstance(last, keras.Model):
        return labels_of(last)
    return list(last.labels) if isinstance(last, Probabilities) else None
