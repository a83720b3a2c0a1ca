"""Make the built-in filter banks in resources/banks."""

from pathlib import Path

import numpy as np

from sepviewer.core.generators import gaussian_derivative_bank

FOLDER = Path(__file__).parents[1] / "resources" / "banks"

if __name__ == "__main__":
    np.save(FOLDER / "2d.npy", gaussian_derivative_bank((21, 21), 12).astype(np.float32))
    np.save(FOLDER / "3d.npy", gaussian_derivative_bank((13, 13, 13), 8).astype(np.float32))
