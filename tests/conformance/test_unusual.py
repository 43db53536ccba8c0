"""Valid kernels that invite a false alarm, which would cost a student marks."""

import re
from pathlib import Path

import numpy as np
import pytest

from conformance.twins import Want

KERNELS = re.findall(r"^KERNEL\((\w+)\)", Path(__file__).with_name("unusual.cu").read_text(), re.MULTILINE)


@pytest.mark.parametrize("kernel", KERNELS)
def test_no_false_alarm(run, kernel):
    """Three blocks store the same values, which is no race either."""
    x = np.arange(1, 65, dtype=np.float32)
    run(kernel, (3,), (64,), Want(x), x, shared=256)
