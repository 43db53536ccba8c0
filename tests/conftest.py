import os

import pytest

# Tests run side by side, and their arrays are small.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        from warpbook.cuda.driver import survey

        if not survey().cards:
            pytest.skip(survey().problem or "needs an NVIDIA GPU, and this machine has none")
