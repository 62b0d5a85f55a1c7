import os
import signal
import subprocess
import sys

import pytest
from conftest import python

import zoo
from zoo.files import replacing
from zoo.resuming import workspace


def test_a_killed_run_leaves_the_old_file_and_its_parts_and_the_next_clears_up(tmp_path):
    output = tmp_path / "m[1].tflite"
    output.write_text("old")
    code = """import os, pathlib, sys
from zoo.files import replacing
from zoo.resuming import workspace
with workspace(output := pathlib.Path(sys.argv[1])) as work, replacing(output) as draft:
    for path in (work.kept_for("run") / "part", work.scratch / "litter", draft):
        path.write_text("half")
    os.kill(os.getpid(), 9)"""
    assert subprocess.run([sys.executable, "-c", code, output], check=False).returncode == -signal.SIGKILL
    with workspace(output) as work:
        assert (os.listdir(work.kept_for("run")), os.listdir(work.scratch)) == (["part"], [])
    assert (os.listdir(tmp_path), output.read_text()) == ([output.name], "old")


def test_the_parts_of_another_run_are_not_used(tmp_path):
    with pytest.raises(KeyboardInterrupt), workspace(tmp_path / "m") as work:
        (work.kept_for("one") / "part").touch()
        raise KeyboardInterrupt
    with pytest.raises(zoo.ZooError), workspace(tmp_path / "m") as work:
        assert not os.listdir(work.kept_for("two"))
        raise zoo.ZooError
    assert not os.listdir(tmp_path)


def test_a_second_run_for_one_output_is_refused_and_harms_nothing(tmp_path):
    code = """import pathlib, sys, zoo.resuming
try:
    zoo.resuming.workspace(pathlib.Path(sys.argv[1])).__enter__()
except zoo.ZooError as error:
    print(error)"""
    with workspace(tmp_path / "m") as work:
        (work.scratch / "mine").touch()
        assert "another run is writing" in python(code, tmp_path / "m")
        assert (work.scratch / "mine").exists()


def test_a_run_that_shares_only_a_side_file_is_refused_and_leaves_its_draft(tmp_path):
    with workspace(tmp_path / "m.tflite", shared := tmp_path / "m.keras"), replacing(shared) as draft:
        draft.write_text("whole")
        with pytest.raises(zoo.ZooError, match=r"writing .*m\.keras"), workspace(tmp_path / "m.onnx", shared):
            pass
    assert (os.listdir(tmp_path), shared.read_text()) == (["m.keras"], "whole")
