name: macOS

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  verdict:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, macos-26, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.94 --profile minimal && rustup default 1.94
      - run: tests/portable/run
      - name: What Seatbelt denied
        if: failure()
        run: log show --last 15m --style compact --predicate 'sender == "Sandbox"' | tail -n 500
