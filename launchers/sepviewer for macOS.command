#!/bin/bash
# Double-click to open sepviewer. The first time, it fetches its own Python and libraries.
set -euo pipefail
export SEPVIEWER_HOME="${SEPVIEWER_HOME:-$HOME/Library/Application Support/sepviewer}"
export PATH="$SEPVIEWER_HOME/uv:$PATH"
if ! command -v uv >/dev/null; then
    curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL="$SEPVIEWER_HOME/uv" sh
fi
export UV_PYTHON_INSTALL_DIR="$SEPVIEWER_HOME/python"
exec uv run --no-project --python "${SEPVIEWER_PYTHON:-3.14}" --script "$(dirname "$0")/launch.py" "$@"
