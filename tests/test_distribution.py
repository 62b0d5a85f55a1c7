import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path


def start(kind, **environment):
    command = [sys.executable, Path(__file__).with_name("distributed.py"), kind]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment)


def check(*processes):
    try:
        for process in processes:
            differences = json.loads(process.communicate(timeout=400)[0].splitlines()[-1])
            # SOAP's rotations magnify rounding from the third step on.
            assert differences.pop("distil_longer") < 0.02
            assert max(differences.values()) < 1e-4, differences
    finally:
        for process in processes:
            process.kill()


def test_two_tensorflow_devices_give_the_weights_of_one():
    check(start("mirrored"))


def test_two_jax_devices_give_the_weights_of_one():
    check(start("jax", KERAS_BACKEND="jax", XLA_FLAGS="--xla_force_host_platform_device_count=2"))


def test_two_worker_processes_give_the_weights_of_one():
    with ExitStack() as stack:
        ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(2)]
    cluster = {"worker": [f"127.0.0.1:{port}" for port in ports]}
    configs = (json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}) for index in range(2))
    check(*(start("worker", TF_CONFIG=config, no_proxy="127.0.0.1") for config in configs))
