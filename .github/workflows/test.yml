name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      image: rust:1.95-bookworm
      # The tests with real Pods make namespaces and cgroups of their own.
      options: --privileged --cgroupns=host --init
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - uses: Swatinem/rust-cache@v2
      - name: Lint and test
        env:
          # Upstream's charts are not in the repository. A test that lacks anything else, such as helm, fails.
          PARREL_TEST_WITHOUT_SHARED: "1"
        run: |
          git config --global --add safe.directory "$PWD"
          .ci/run
