"""Looking inside a model: sparsity by layer, and pictures of its kernels, feature maps and groups."""

import math
from dataclasses import asdict
from typing import Any

import keras
import numpy as np
from PIL import Image, ImageDraw

from zoo.costs import cost
from zoo.graph import Graph, Node
from zoo_layers import FLGC

_MOST_TILES = 64
_GROUP_STRIP_WIDTH, _GROUP_STRIP_HEIGHT, _CAPTION_WIDTH = 960, 12, 220


def layer_table(model: keras.Model) -> list[dict[str, Any]]:
    """Each layer's cost, and the share of its kernel weights that are zero."""
    nodes = Graph(model).nodes
    return [asdict(row) | {"zeros": _zero_share(nodes[row.name].op)} for row in cost(model).layers]


def pictures(model: keras.Model, photo: np.ndarray | None = None) -> dict[str, Image.Image]:
    """The first convolution's "kernels", its "feature_maps" on a photo, and the FLGC "groups", where there are any."""
    graph, result = Graph(model), {}
    convolutions = [node for node in graph.nodes.values() if isinstance(node.op, keras.layers.Conv2D)]
    if convolutions:
        kernels = convolutions[0].op.kernel.numpy().transpose(3, 0, 1, 2)
        result["kernels"] = _sheet(kernels if kernels.shape[-1] == 3 else kernels.mean(axis=-1, keepdims=True), 64)
        if photo is not None:
            maps = graph.rebuild(outputs=[convolutions[0].name]).predict_on_batch(photo[None].astype("float32"))
            result["feature_maps"] = _sheet(maps.transpose(3, 1, 2, 0), 112)
    if grouped := [node for node in convolutions if isinstance(node.op, FLGC)]:
        result["groups"] = _group_strips(grouped)
    return result


def _zero_share(layer: Any) -> float:
    if isinstance(layer, FLGC):
        return float(np.mean(layer.kernel.numpy()[:, :, layer.get_mask()] == 0))
    kernels = [weight.numpy().ravel() for weight in layer.weights if weight.name.endswith("kernel")]
    return float(np.mean(np.concatenate(kernels) == 0))


def _sheet(tiles: np.ndarray, side: int) -> Image.Image:
    """Tiles in a grid, each scaled by itself, with zero as mid-grey."""
    tiles = tiles[:_MOST_TILES]
    columns, pitch = min(8, len(tiles)), side + 4
    sheet = Image.new("RGB", (columns * pitch, math.ceil(len(tiles) / columns) * pitch), "white")
    for index, tile in enumerate(tiles):
        pixels = np.broadcast_to(127.5 + 127.5 * tile / (np.abs(tile).max() or 1), (*tile.shape[:2], 3))
        image = Image.fromarray(pixels.astype("uint8")).resize((side, side), Image.Resampling.NEAREST)
        sheet.paste(image, (index % columns * pitch + 2, index // columns * pitch + 2))
    return sheet


def _group_strips(nodes: list[Node]) -> Image.Image:
    """For each layer, a strip of its channels and one of its filters, coloured by group."""
    pitch = 2 * _GROUP_STRIP_HEIGHT + 10
    sheet = Image.new("RGB", (_CAPTION_WIDTH + _GROUP_STRIP_WIDTH, pitch * len(nodes)), "white")
    for row, node in enumerate(nodes):
        for line, (caption, groups) in enumerate(zip(("channels", "filters"), node.op.get_groups(), strict=True)):
            top = row * pitch + line * (_GROUP_STRIP_HEIGHT + 1)
            colours = np.stack(np.broadcast_arrays(groups * 255 // node.op.group_count, 170, 225), axis=-1)
            strip = Image.frombytes("HSV", (len(groups), 1), colours.astype("uint8").tobytes()).convert("RGB")
            size = (_GROUP_STRIP_WIDTH, _GROUP_STRIP_HEIGHT)
            sheet.paste(strip.resize(size, Image.Resampling.NEAREST), (_CAPTION_WIDTH, top))
            ImageDraw.Draw(sheet).text((4, top), f"{node.name} {caption}", "black")
    return sheet
