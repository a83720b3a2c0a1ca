name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    env:
      UV_TORCH_BACKEND: cpu
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
        with:
          activate-environment: true
      - name: Supply Qt's libraries, and OpenGL where there is no graphics card
        uses: pyvista/setup-headless-display-action@v4
        with:
          qt: true
      - run: uv pip install -r requirements-dev.txt --editable ".[torch]"
      - if: runner.os == 'Linux'
        run: ruff check && ruff format --check && mypy && lint-imports
      - run: pytest --numprocesses auto --dist worksteal
      - run: python scripts/check_install.py

  launcher:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: windows-latest, start: '& ".\launchers\sepviewer for Windows.cmd" --version' }
          - { os: macos-latest, start: '"launchers/sepviewer for macOS.command" --version' }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: ${{ matrix.start }}
