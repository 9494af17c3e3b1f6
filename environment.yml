#   conda env create -f environment.yml
#   conda activate opscope
#   opscope drivers install --if-missing
#   opscope lab       # or, for the tests: pytest
name: opscope
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  # pip brings the rest at the tested versions: conda-forge's ml_dtypes and wgpu are too old.
  - pip:
      - -c constraints.txt
      - -e .[test]
