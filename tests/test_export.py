import subprocess
import zipfile

import flatbuffers
import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from conftest import noise, outputs, randomise, small_net
from keras import layers
from tensorflow.lite.tools import flatbuffer_utils

import zoo
from zoo.exporting import converter
from zoo.runtime import open_runner

LABELS = ["1", "10", "crème <b>brûlée</b>"]


def operators(path):
    """The model, and each operator with its name."""
    model = flatbuffer_utils.read_model(str(path))
    return model, [(flatbuffer_utils.opcode_to_name(model, op.opcodeIndex), op) for op in model.subgraphs[0].operators]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    keras.utils.set_random_seed(0)
    model, path = small_net(labels=LABELS), tmp_path_factory.mktemp("export") / "new folder" / "m.tflite"
    return model, path, zoo.export(model, path)


def test_the_file_computes_the_same_and_has_the_labels(exported):
    model, path, _ = exported
    runner = open_runner(path)
    np.testing.assert_allclose(runner(noise()), outputs(model, noise()), atol=1e-5)
    assert runner.labels == LABELS
    assert [entry.name for entry in path.parent.iterdir()] == ["m.tflite"]


def test_the_file_holds_real_grouped_kernels_and_only_builtins(exported):
    model, path, _ = exported
    file, ops = operators(path)
    tensors = file.subgraphs[0].tensors
    kernels = [tensors[op.inputs[1]].shape for name, op in ops if name in ("CONV_2D", "DEPTHWISE_CONV_2D")]
    assert sum(np.prod(shape) for shape in kernels) == zoo.cost(model).params
    assert not any(code.customCode for code in file.operatorCodes)
    assert all(op.builtinOptions.axis == 0 for name, op in ops if name == "GATHER")


def test_the_oldest_runtime_is_the_first_with_grouped_convolution(exported):
    assert "needs TensorFlow Lite 2.9.0" in str(exported[2])


def test_metadata_is_as_mediapipe_reads_it(exported):
    file, _ = operators(exported[1])
    (data,) = [bytes(file.buffers[m.buffer].data) for m in file.metadata if m.name == b"TFLITE_METADATA"]
    assert data[4:8] == b"M001"

    def first(table, slot):
        return flatbuffers.table.Table(data, table.Indirect(table.Vector(table.Offset(4 + 2 * slot))))

    subgraph = first(flatbuffers.table.Table(data, int.from_bytes(data[:4], "little")), 3)
    labels = first(first(subgraph, 3), 6)
    with zipfile.ZipFile(exported[1]) as files:
        assert files.getinfo(labels.String(labels.Pos + labels.Offset(4)).decode()).compress_type == zipfile.ZIP_STORED
    assert file.subgraphs[0].tensors[file.subgraphs[0].inputs[0]].shape.tolist() == [1, 32, 32, 3]


@pytest.mark.parametrize("suffix", [".tflite", ".onnx"])
def test_uneven_groups_and_keras_own_grouped_convolution(suffix, tmp_path):
    stack = [layers.Conv2D(8, 3), layers.Conv2D(12, 3, groups=4), zoo.layers.FLGC(10, 3, groups=3, strides=2)]
    model = randomise(keras.Sequential([keras.Input((32, 32, 3)), layers.RandomFlip(), *stack, layers.Dropout(0.5)]))
    zoo.export(model, tmp_path / f"m{suffix}")
    np.testing.assert_allclose(open_runner(tmp_path / f"m{suffix}")(noise()), outputs(model, noise()), atol=1e-3)


def test_onnx_takes_any_batch_and_has_the_labels(exported, tmp_path):
    import onnxruntime

    model = exported[0]
    zoo.export(model, tmp_path / "m.onnx")
    (result,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"image": noise(3)})
    np.testing.assert_allclose(result, outputs(model, noise(3)), atol=1e-5)
    assert open_runner(tmp_path / "m.onnx").labels == LABELS


def test_int8_takes_bytes_and_reports_both_accuracies(exported, tmp_path, capsys):
    model, images = exported[0], noise(40)
    result = zoo.export(model, tmp_path / "m.tflite", int8=[(images, outputs(model, images).argmax(axis=1))])
    assert result.int8.float_accuracy == 1
    assert "float 100.0%, int8 " in capsys.readouterr().out
    file, _ = operators(tmp_path / "m.tflite")
    image = file.subgraphs[0].tensors[file.subgraphs[0].inputs[0]]
    assert (image.type, image.quantization.scale[0], image.quantization.zeroPoint[0]) == (
        schema.TensorType.UINT8,
        1,
        0,
    )
    assert result.oldest_runtime == "TensorFlow Lite 2.9.0"


@pytest.fixture
def earlier(tmp_path):
    """An output from an earlier run, which must be the only file left, and whole."""
    path = tmp_path / "m.tflite"
    path.write_text("earlier")
    yield path
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "earlier"


def test_an_int8_collapse_is_an_error(earlier):
    # One huge channel leaves no int8 levels for the two that decide.
    conv, head = layers.Conv2D(3, 1, use_bias=False), layers.Dense(2, "softmax", use_bias=False)
    model = keras.Sequential([keras.Input((32, 32, 3)), conv, layers.GlobalAveragePooling2D(), head])
    conv.set_weights([np.diag([1, 1, 1e3])[None, None]])
    head.set_weights([np.eye(3, 2)])
    with pytest.raises(zoo.ZooError, match="collapses in int8"):
        zoo.export(model, earlier, int8=noise(40))


def with_layer(layer):
    return keras.Sequential([keras.Input((8, 8, 3)), layers.Conv2D(4, 1), layer, layers.Conv2D(2, 1)])


def test_a_layer_without_a_builtin_operator_is_named(earlier):
    with pytest.raises(zoo.ZooError, match=r"'exotic'.*builtin"):
        zoo.export(with_layer(layers.Lambda(tf.math.bessel_i0e, name="exotic")), earlier)


def test_a_file_that_computes_something_else_is_not_kept(earlier):
    two_faced = layers.Lambda(lambda x: x * (1.0 if tf.executing_eagerly() else 1.05), name="two_faced")
    with pytest.raises(zoo.ZooError, match=r"'two_faced'.*differs"):
        zoo.export(with_layer(two_faced), earlier)


def test_an_unconverted_call_in_onnx_is_an_error(tmp_path):
    with pytest.raises(zoo.ZooError, match="'exotic'"):
        zoo.export(with_layer(layers.Lambda(tf.math.bessel_i0e, name="exotic")), tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_a_converter_that_aborts_does_not_take_the_caller_with_it(earlier, monkeypatch):
    run = subprocess.run
    abort = "import os, signal; os.kill(os.getpid(), signal.SIGKILL)"
    monkeypatch.setattr(converter.subprocess, "run", lambda command, **k: run([command[0], "-c", abort], **k))
    with pytest.raises(zoo.ZooError, match="cannot export"):
        zoo.export(with_layer(layers.ReLU()), earlier)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("m.pb", {}, ".tflite or .onnx"),
        ("m.onnx", {"int8": noise()}, "int8 is for .tflite"),
        ("m.tflite", {"int8": True}, "calibration photos"),
        ("m.tflite", {"int8": noise(size=16)}, "shape"),
        ("m.tflite/m.tflite", {}, "not a folder"),
    ],
)
def test_bad_requests_name_the_cause(name, options, message, earlier, exported):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.export(exported[0], earlier.parent / name, **options)
