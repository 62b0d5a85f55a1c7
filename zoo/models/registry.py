"""The models that `zoo.load` knows. This is data only, so listing them does not import Keras."""

import difflib
from dataclasses import dataclass, field
from typing import Any

import zoo_weights
from zoo.errors import ZooError


@dataclass(frozen=True)
class HubWeights:
    """A timm checkpoint on the Hugging Face hub."""

    repository: str
    sha256: str


@dataclass(frozen=True)
class Preset:
    name: str
    description: str
    architecture: str
    """The module in `zoo.models` whose `backbone` builds it."""
    options: dict[str, Any] = field(default_factory=dict)
    input_size: int = 224
    labels: str = "imagenet"
    hub: HubWeights | None = None

    @property
    def weights(self) -> str | None:
        """Where the trained weights are: "included", "download", or `None` if there are none."""
        if self.hub:
            return "download"
        return "included" if zoo_weights.card(self.name) else None


PRESETS = {
    preset.name: preset
    for preset in [
        Preset(
            "mobilenetv2",
            "MobileNetV2, dense",
            "mobilenetv2",
            hub=HubWeights(
                "timm/mobilenetv2_100.ra_in1k",
                "55ea4fb3a96010b933710ebf44fc965b070d5cd054d3f35e44f2d1320b4a714e",
            ),
        ),
        *(
            Preset(
                f"mobilenetv2_flgc_g{g}",
                f"MobileNetV2 with {g} learnable groups",
                "mobilenetv2",
                {"groups": g},
            )
            for g in range(2, 9)
        ),
        Preset("sparse5_cifar10", "five convolutions, cut down by structured sparsity", "sparse5", {}, 64, "cifar10"),
    ]
}
DEFAULT_MODEL = "mobilenetv2_flgc_g4"


def list_models() -> list[str]:
    """The names that `zoo.load` takes."""
    return list(PRESETS)


def find_preset(name: str) -> Preset:
    if name not in PRESETS:
        nearest = difflib.get_close_matches(str(name).lower(), PRESETS, n=3, cutoff=0)
        raise ZooError(f"there is no model named {name!r}; the nearest names are {', '.join(nearest)}")
    return PRESETS[name]
