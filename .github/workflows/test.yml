---
name: Test

"on":
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: ${{ matrix.target }} on ansible-core ${{ matrix.core }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - {core: "2.16", python: "3.11", target: unit live}
          - {core: "2.19", python: "3.11", target: test}
          - {core: "2.19", python: "3.11", target: test-later}
          - {core: "2.19", python: "3.11", target: luks}
          - {core: "2.22", python: "3.13", target: unit live}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # Tests upgrade from the first release.
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      # With no environment, it only puts micromamba on PATH.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: make packages ${{ matrix.target }} ANSIBLE_CORE=${{ matrix.core }}

  real:
    name: harden on ${{ matrix.image }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        image: ["ubuntu:22.04", "ubuntu:24.04", "ubuntu:26.04", "rockylinux/rockylinux:9", "rockylinux/rockylinux:10"]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: tools/real-image.sh ${{ matrix.image }} "$RUNNER_TEMP/root.tar"
      - run: GPUSEC_LAB_IMAGE="$RUNNER_TEMP/root.tar" make own-image
