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
    input_size: int | tuple[int, int] = 224
    labels: str | None = "imagenet"
    """The name of its list of classes. An embedder of people has none."""
    hub: HubWeights | None = None
    embedding: int = 0
    """The width of a linear layer before the classifier, if there is one."""
    published: str = ""
    """The accuracy in its paper."""

    @property
    def size(self) -> tuple[int, int]:
        return (self.input_size,) * 2 if isinstance(self.input_size, int) else self.input_size

    @property
    def size_text(self) -> str:
        return "×".join(map(str, dict.fromkeys(self.size)))

    @property
    def weights(self) -> str | None:
        """Where the trained weights are: "included", "download", or `None` if there are none."""
        if self.hub:
            return "download"
        return "included" if zoo_weights.card(self.name) else None


def _cifar10(name: str, description: str, architecture: str, published: str = "", **options: Any) -> Preset:
    options["small_images"] = True
    return Preset(f"{name}_cifar10", description, architecture, options, 32, "cifar10", published=published)


def _reid(name: str, description: str, architecture: str, published: str, **options: Any) -> Preset:
    return Preset(f"reid_{name}", description, architecture, options, (192, 96), None, published=published)


_MOBILENETV2 = HubWeights(
    "timm/mobilenetv2_100.ra_in1k", "55ea4fb3a96010b933710ebf44fc965b070d5cd054d3f35e44f2d1320b4a714e"
)
_RESNET18 = HubWeights("timm/resnet18.a1_in1k", "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612")
_RESNET50 = HubWeights("timm/resnet50.a1_in1k", "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb")

PRESETS = {
    preset.name: preset
    for preset in [
        Preset("mobilenetv2", "MobileNetV2, dense", "mobilenetv2", hub=_MOBILENETV2),
        Preset("mobilenetv2_160px", "MobileNetV2, dense, distilled for a smaller input", "mobilenetv2", {}, 160),
        *(
            Preset(f"mobilenetv2_flgc_g{g}", f"MobileNetV2 with {g} learnable groups", "mobilenetv2", {"groups": g})
            for g in range(2, 9)
        ),
        Preset("resnet18", "ResNet18, dense", "resnet", {"blocks": (2, 2, 2, 2), "bottleneck": False}, hub=_RESNET18),
        Preset("resnet50", "ResNet50, dense", "resnet", {"blocks": (3, 4, 6, 3), "bottleneck": True}, hub=_RESNET50),
        *(
            Preset(
                f"resnet50_flgc_g{g}",
                f"separable ResNet50 with {g} learnable groups",
                "resnet_flgc",
                {"groups": g},
                256,
                embedding=512,
            )
            for g in (2, 4, 8)
        ),
        Preset("condensenet_flgc_g4", "CondenseNet with 4 learnable groups", "condensenet", published="74.7"),
        Preset("igcv2", "interleaved group convolutions", "igcv2", published="65.5"),
        _cifar10("mobilenetv2_flgc_g4", "MobileNetV2 with 4 learnable groups", "mobilenetv2", "94.2", groups=4),
        _cifar10(
            "resnet50_flgc1", "narrowest ResNet50-FLGC", "resnet_flgc", "92.1", groups=4, widths=(32, 48, 80, 128)
        ),
        _cifar10(
            "resnet50_flgc2", "half-width ResNet50-FLGC", "resnet_flgc", "93.2", groups=4, widths=(32, 64, 128, 256)
        ),
        _cifar10("condensenet_flgc", "CondenseNet-86 with 4 learnable groups", "condensenet"),
        _cifar10("igcv2", "interleaved group convolutions, depth 20", "igcv2"),
        Preset(
            "sparse5_cifar10",
            "five convolutions, cut down by structured sparsity",
            "sparse5",
            {},
            64,
            "cifar10",
            published="85.5",
        ),
        _reid("mobilenetv2", "MobileNetV2 that embeds people", "mobilenetv2", "74 / 57"),
        _reid("mobilenetv2_pruned", "the same with channels pruned by LASSO", "mobilenetv2", "70 / 53"),
        _reid("resnet50", "ResNet50 that embeds people", "resnet", "86 / 65", blocks=(3, 4, 6, 3), bottleneck=True),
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
