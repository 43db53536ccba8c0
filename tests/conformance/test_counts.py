"""The emulator's counts against Nsight Compute's, which h200_counts.csv holds as benchmarks/counts.py measured them."""

import csv
from pathlib import Path

import counts
import pytest

# The emulator counts the source's loads. The compiler drops a repeated load, and merges neighbouring ones.
FEWER_ON_A_GPU = {
    ("repeated_load", "global_load_requests"): (384, 128),
    ("repeated_load", "global_load_sectors"): (1_536, 512),
    ("matmul_tiled", "shared_load_requests"): (16_384, 10_240),
}


@pytest.fixture(scope="module")
def measured():
    rows = csv.DictReader(Path(__file__).with_name("h200_counts.csv").read_text().splitlines())
    return {row["kernel"]: {name: int(row[name]) for name in counts.METRICS} for row in rows}


def test_the_emulator_counts_what_a_gpu_does(measured):
    both = {
        (kernel, name): (count, measured[kernel][name])
        for kernel, found in counts.emulated().items()
        for name, count in found.items()
    }
    assert len(both) == len(measured) * len(counts.METRICS)
    assert {key: pair for key, pair in both.items() if pair[0] != pair[1]} == FEWER_ON_A_GPU


def test_the_profilers_output_is_read_or_refused(measured):
    lines = ["==PROF== Connected to process 1", '"ID","Kernel Name","Block Size","Metric Name","Metric Value"']
    lines += [
        f'"0","{kernel}","(256, 1, 1)","{counts.METRICS[name]}","{count:,}"'
        for kernel, found in measured.items()
        for name, count in found.items()
    ]
    assert counts.read_profile("\n".join(lines)) == measured
    with pytest.raises(ValueError, match="lacks counts for matmul_tiled"):
        counts.read_profile("\n".join(lines[:-1]))
