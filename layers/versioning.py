"""The version of the layers' saved form."""

from typing import Any, Self

import keras

FORMAT = 1


class Versioned(keras.layers.Layer):
    """Writes the version into the layer's config, and refuses a config from a later release."""

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"format": FORMAT}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        settings = dict(config)
        if (version := settings.pop("format", FORMAT)) > FORMAT:
            raise ValueError(f"Expected layer format {FORMAT}. Received {version}: upgrade the package to open this.")
        return super().from_config(settings)
