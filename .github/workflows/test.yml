name: Test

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
  test:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: Lint, os: ubuntu-latest, python: "3.11", suite: lint}
          - {name: Linux, os: ubuntu-latest, python: "3.11", suite: ""}
          - {name: macOS, os: macos-latest, python: "3.12", suite: ""}
          - {name: Windows, os: windows-latest, python: "3.12", suite: '-m "not posix"'}
          - {name: Python 3.10, os: ubuntu-latest, python: "3.10", suite: platforms 3.10}
          - {name: Python 3.12, os: ubuntu-latest, python: "3.12", suite: platforms 3.12}
          - {name: Python 3.13, os: ubuntu-latest, python: "3.13", suite: platforms 3.13}
          - {name: Python 3.14, os: ubuntu-latest, python: "3.14", suite: platforms 3.14}
          - {name: Python 3.15, os: ubuntu-latest, python: "3.15", suite: platforms 3.15}
          - {name: Colab's pins, os: ubuntu-latest, python: "3.13", suite: platforms colab}
          - {name: Oldest libraries, os: ubuntu-latest, python: "3.10", suite: platforms oldest}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python tests/run.py ${{ matrix.suite }}
