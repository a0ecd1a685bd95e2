name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    # The host matrix takes its kernels from Debian 12. The suite makes namespaces and mounts.
    container:
      image: rust:1.94-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          rustup component add clippy rustfmt
      - run: .ci/run

  action:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: cp /usr/bin/true agent
      - id: stamp
        uses: ./
        with:
          policy: examples/agent/policy.toml
          previous: examples/agent/policy.toml
          files: agent
      - env:
          WIDER: ${{ steps.stamp.outputs.wider }}
        run: test "$WIDER" = false && target/release/sectool verify agent
