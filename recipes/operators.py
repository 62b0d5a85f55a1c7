"""Where the time of TFLite files goes: each operator alone in LiteRT on one thread, summed by kind.

    python -m recipes.operators FILE...

Alone, an operator has warm caches and fuses with no neighbour, so the sum is only near the file's time.
"""

import copy
import sys
import timeit
from collections import Counter
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.tools import flatbuffer_utils


def kind_of(model: Any, operator: Any) -> str:
    name = flatbuffer_utils.opcode_to_name(model, operator.opcodeIndex)
    if name != "CONV_2D":
        return str(name)
    image, kernel = (model.subgraphs[0].tensors[index].shape for index in operator.inputs[:2])
    return f"{name} {kernel[1]}×{kernel[2]}{', grouped' * int(image[3] != kernel[3])}"


def milliseconds(model: Any, operator: Any) -> float:
    alone, graph = copy.copy(model), copy.copy(model.subgraphs[0])
    stored = {graph.tensors[index].buffer for index in operator.inputs}
    alone.buffers = [buffer if index in stored else type(buffer)() for index, buffer in enumerate(model.buffers)]
    graph.inputs = [i for i in operator.inputs if i >= 0 and model.buffers[graph.tensors[i].buffer].data is None]
    graph.operators, graph.outputs = [operator], operator.outputs
    alone.subgraphs, alone.signatureDefs, alone.metadata = [graph], None, None
    interpreter = Interpreter(model_content=bytes(flatbuffer_utils.convert_object_to_bytearray(alone)), num_threads=1)
    interpreter.allocate_tensors()
    for given in interpreter.get_input_details():
        interpreter.set_tensor(
            given["index"], np.random.default_rng(0).uniform(0, 6, given["shape"]).astype(given["dtype"])
        )
    return 1000 * float(np.median(timeit.repeat(interpreter.invoke, number=1, repeat=50)))


def main(*paths: str) -> None:
    for path in paths:
        model: Any = flatbuffer_utils.read_model(path)
        times: dict[str, list[float]] = {}
        for operator in model.subgraphs[0].operators:
            times.setdefault(kind_of(model, operator), []).append(milliseconds(model, operator))
        print(path)
        for kind, total in Counter({kind: sum(each) for kind, each in times.items()}).most_common():
            print(f"  {total:6.2f} ms  {len(times[kind]):3} × {kind}")


if __name__ == "__main__":
    main(*sys.argv[1:])
