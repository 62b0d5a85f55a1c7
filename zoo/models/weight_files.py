"""Reading and writing the weights of zoo models, each checked against its checksum."""

from collections.abc import Mapping
from pathlib import Path

import keras
import numpy as np

from zoo.errors import ZooError
from zoo.files import replacing, sha256
from zoo_layers import FLGC

from .registry import HubWeights

FORMAT = 1


def save_packed(model: keras.Model, path: Path) -> None:
    """Write kernels as float16, and of an FLGC kernel only the part inside the groups."""
    arrays: dict[str, np.ndarray] = {"format": np.array(FORMAT)}
    for layer in model.layers:
        values = {weight.name: weight.numpy() for weight in layer.weights}
        if isinstance(layer, FLGC):
            del values["channel_logits"], values["filter_logits"]
            values["channel_groups"], values["filter_groups"] = (g.astype("uint8") for g in layer.get_groups())
            values["kernel"] = values["kernel"][:, :, layer.get_mask()]
        if "kernel" in values:
            values["kernel"] = values["kernel"].astype("float16")
        arrays |= {f"{layer.name}/{name}": value for name, value in values.items()}
    with replacing(path) as draft:
        np.savez_compressed(draft, allow_pickle=False, **arrays)


def load_packed(model: keras.Model, path: Path, checksum: str) -> None:
    _check(path, checksum, "install the package again")
    with np.load(path) as arrays:
        for layer in model.layers:
            for weight in layer.weights:
                if weight.name.endswith("_logits"):
                    continue
                value = arrays[f"{layer.name}/{weight.name}"]
                if isinstance(layer, FLGC) and weight.name == "kernel":
                    layer.set_groups(arrays[f"{layer.name}/channel_groups"], arrays[f"{layer.name}/filter_groups"])
                    inside, value = value, np.zeros(weight.shape, "float32")
                    value[:, :, layer.get_mask()] = inside
                weight.assign(value.astype("float32"))


def load_timm(model: keras.Model, hub: HubWeights, names: Mapping[str, str]) -> None:
    """Download a timm checkpoint, and copy to each layer the module that `names` gives for it."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    try:
        path = Path(hf_hub_download(hub.repository, "model.safetensors", token=False))
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise ZooError(f"cannot download {hub.repository} from Hugging Face: {cause}") from error
    _check(path, hub.sha256, f"delete {path.resolve()} to download it again")
    tensors = load_file(path)
    keys = {"beta": "bias", "bias": "bias", "moving_mean": "running_mean", "moving_variance": "running_var"}
    for layer in model.layers:
        for weight in layer.weights:
            value = tensors[f"{names[layer.name]}.{keys.get(weight.name, 'weight')}"]
            weight.assign((value.transpose(2, 3, 1, 0) if value.ndim == 4 else value.T).reshape(weight.shape))


def _check(path: Path, checksum: str, remedy: str) -> None:
    if not path.is_file():
        raise ZooError(f"the weights file {path} is missing: {remedy}")
    if sha256(path) != checksum:
        raise ZooError(f"the weights file {path} is damaged (its checksum is wrong): {remedy}")
