# conda env create -f environment.yml && conda activate warpbook && warpbook demo
name: warpbook
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - jupyterlab
  - nbgrader
  - numpy
  - cupy
  - nvtx
  - cxx-compiler
  - pip
  - pip:
      - --editable .
