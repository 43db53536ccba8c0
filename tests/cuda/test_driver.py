"""A driver that is present but unusable, played by a small library of the same name."""

import os
import subprocess
import sys

import pytest

PROGRAM = "from warpbook import cuda; print(cuda.properties().name)"


def run(tmp_path, device, status):
    (tmp_path / "driver.cpp").write_text(
        f'extern "C" int cuInit(int) {{ return {status}; }}\n'
        'extern "C" int cuGetErrorString(int, const char** text) { *text = "driver mismatch"; return 0; }'
    )
    subprocess.run(["c++", "-shared", "-fPIC", "driver.cpp", "-o", "libcuda.so.1"], cwd=tmp_path, check=True)
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "WARPBOOK_DEVICE": device}
    return subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True)


pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="NVIDIA's driver is for Linux")


def test_an_unusable_gpu_is_reported_and_the_emulator_runs(tmp_path):
    done = run(tmp_path, "", 803)
    assert done.stdout == "emulator\n"
    assert "driver mismatch" in done.stderr and "nvidia-smi" in done.stderr and "Traceback" not in done.stderr


def test_a_driver_with_no_card_is_no_problem(tmp_path):
    done = run(tmp_path, "", 100)
    assert (done.stdout, done.stderr) == ("emulator\n", "")


def test_asking_for_the_gpu_never_falls_back(tmp_path):
    assert "MachineError: WARPBOOK_DEVICE is 'gpu', but no GPU can be used" in run(tmp_path, "gpu", 803).stderr


def test_an_unknown_device(tmp_path):
    assert "Set it to 'gpu' or 'emulator'" in run(tmp_path, "cpu", 100).stderr
