"""The given parts of lab 11's convolution library."""

from minidnn.generator import CUDA, MATRICES, PLAIN, TWO_BARRIERS, Dialect, Generator, Product, Program
from minidnn.layer import Layer, alexnet
from minidnn.tiling import Tiling, blocks_for

__all__ = [
    "CUDA",
    "MATRICES",
    "PLAIN",
    "TWO_BARRIERS",
    "Dialect",
    "Generator",
    "Layer",
    "Product",
    "Program",
    "Tiling",
    "alexnet",
    "blocks_for",
]
