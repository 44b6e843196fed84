name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-latest
    # Debian 12 has Mesa 22, whose loop cap the kernels must survive, and packages SwiftShader.
    container: debian:12
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        target: [lint, test, interrupts, parity, torch-versions, browser, matrix, portability]
    steps:
      - name: Install Python, make, git and the allocator that one test preloads
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends bzip2 ca-certificates git libjemalloc2 make python3
      - uses: actions/checkout@v4
      - name: Let git read the checkout, which another user owns
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - name: Install micromamba, which fetches Mesa 26, Node.js, Firefox, and other versions of Python and torch
        if: contains(fromJSON('["lint", "interrupts", "torch-versions", "browser", "matrix", "portability"]'), matrix.target)
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Fetch PyG's own tests
        if: matrix.target == 'parity'
        run: |
          git clone --depth 1 --branch 2.8.0.post1 https://github.com/pyg-team/pytorch_geometric /tmp/pyg
          rm -r /tmp/pyg/torch_geometric
          echo PYG_TESTS=/tmp/pyg >> "$GITHUB_ENV"
      - run: make ${{ matrix.target }} ARGS=${{ matrix.target == 'matrix' && '--strict' || '' }}

  desktop:
    name: kernels on ${{ matrix.backend }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: macos-latest, backend: Metal }
          - { os: windows-latest, backend: D3D12 }
    env:
      WGTENSOR_ADAPTER: ${{ matrix.backend }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install --editable ".[test]"
      - run: python -m wgtensor
      - run: python -m pytest -n 2 -m kernel --ignore=tests/parity --ignore=tests/browser --require-adapter ${{ matrix.backend }}
      - run: python demos/node_classification.py

  device:
    name: the PyTorch device on ${{ matrix.backend }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: macos-latest, backend: Metal }
          - { os: windows-latest, backend: D3D12 }
    env:
      WGTENSOR_ADAPTER: ${{ matrix.backend }}
      # The kernels that a GPU gets, even where the runner has only a software adapter.
      WGTENSOR_TUNING: hardware
      WGTENSOR_TORCH_FALLBACK: "0"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install --editable ".[parity]"
      - name: Check that torch is a CPU build, as PyPI's are for these systems
        run: python -c "import torch; assert torch.version.cuda is None"
      - run: >-
          python -m pytest -n 2 tests/parity/device --ignore=tests/parity/device/test_ranks.py
          --require-adapter ${{ matrix.backend }}
      - run: python demos/pyg_gcn.py --dataset karate
