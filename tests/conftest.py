import os

import pytest

# Tests run side by side, and their arrays are small.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """GPU tests take turns, since an Op Time on a shared card is unreliable."""
    for item in items:
        if item.get_closest_marker("gpu"):
            item.add_marker(pytest.mark.xdist_group("gpu"))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """A test marked `gpu` runs on one, and every other on the emulator, whatever the machine has."""
    from warpbook.cuda.driver import survey

    wants_gpu = item.get_closest_marker("gpu")
    if wants_gpu and not survey().cards:
        pytest.skip(survey().problem or "needs an NVIDIA GPU, and this machine has none")
    os.environ["WARPBOOK_DEVICE"] = "gpu" if wants_gpu else "emulator"


@pytest.fixture(params=["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    """Runs a test once on each."""
    return request.param
