"""A deep bank as named arrays, for a .npz file."""

from collections.abc import Mapping

import numpy as np

from sepviewer.data.arrays import Array, Floats
from sepviewer.data.deep_bank import BankLayer, DeepBank

LEVELS = "layer_levels"


def as_arrays(bank: DeepBank) -> dict[str, Array]:
    arrays = {
        LEVELS: np.array([layer.level for layer in bank.layers]),
        "layer_residuals": np.array([layer.residual for layer in bank.layers]),
        "layer_errors": np.array([layer.error for layer in bank.layers]),
    }
    for index, layer in enumerate(bank.layers):
        y, x = layer.factors
        parts = {
            "y": y,
            "x": x,
            "mixing": layer.mixing,
            "entry": layer.entry,
            "readout": layer.readout,
        }
        arrays |= {f"layer_{index}_{name}": a for name, a in parts.items() if a is not None}
    return arrays


def from_arrays(arrays: Mapping[str, Array], name: str) -> DeepBank:
    def layer(index: int) -> BankLayer:
        prefix = f"layer_{index}_"
        own: dict[str, Floats] = {
            key.removeprefix(prefix): values.astype(np.float32)
            for key, values in arrays.items()
            if key.startswith(prefix)
        }
        return BankLayer(
            (own["y"], own["x"]),
            own["mixing"],
            int(arrays[LEVELS][index]),
            bool(arrays["layer_residuals"][index]),
            own.get("entry"),
            own.get("readout"),
            float(arrays["layer_errors"][index]),
        )

    return DeepBank(tuple(map(layer, range(len(arrays[LEVELS])))), name)
