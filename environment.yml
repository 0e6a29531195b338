# From the repository's root: conda env create -f environment.yml
# The dependencies are listed once, in pyproject.toml.
name: arlhad
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .
