name: Tests

on: [push, pull_request]

permissions:
  contents: read

jobs:
  default-tests:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    env:
      # Tests then skip what the runner lacks, such as PyTorch or a second driver.
      CI: ""
      PYTHONUTF8: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python run.py devices
      - run: python run.py test -q

  linux:
    runs-on: ubuntu-latest
    # The script installs Debian's Chromium and Mesa 22.
    container: python:3.11-bookworm
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
