"""A torch network's weights, as safetensors or as a checkpoint that holds nothing but tensors."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sepviewer.data.arrays import Array
from sepviewer.data.errors import SepviewerError
from sepviewer.data.optional import import_optional, import_torch
from sepviewer.io.files import check_suffix, reading, replacing

SUFFIXES = (".safetensors", ".pt", ".pth", ".ckpt")
_WRAPPERS = ("state_dict", "model_state_dict", "model")


def read_weights(path: Path) -> dict[str, Any]:
    """Read a torch checkpoint or a safetensors file.

    Torch's restricted unpickler refuses a checkpoint that names any code.
    """
    import pickle

    torch = import_torch("Reading a network")
    with reading(path, "a network's weights"):
        path.stat()
        if path.suffix.lower() == ".safetensors":
            return import_optional("safetensors.torch", "torch", "This format").load_file(path)
        try:
            content = torch.load(path, "cpu", weights_only=True)
        except pickle.UnpicklingError:
            raise SepviewerError(
                "It is damaged, or holds code as well as weights, and that is never run. "
                "Save the network with torch.save(network.state_dict(), …)."
            ) from None
        content = next(
            (content[k] for k in _WRAPPERS if isinstance(content.get(k), Mapping)), content
        )
        return {name: value for name, value in content.items() if torch.is_tensor(value)}


def write_weights(path: Path, tensors: Mapping[str, Any]) -> None:
    check_suffix(path, SUFFIXES)
    with replacing(path) as scratch, scratch.open("wb") as file:
        if path.suffix.lower() == ".safetensors":
            apart = {name: tensor.contiguous().clone() for name, tensor in tensors.items()}
            file.write(import_optional("safetensors.torch", "torch", "This format").save(apart))
        else:
            import_torch("Saving a network").save(dict(tensors), file)


def kernels(tensors: Mapping[str, Any]) -> dict[str, Array]:
    """Return the weights that are shaped as 2D or 3D convolutions: (outputs, inputs, [z,] y, x)."""
    return {
        name: tensor.detach().float().numpy()
        for name, tensor in tensors.items()
        if name.rpartition(".")[2] == "weight"
        and tensor.ndim in (4, 5)
        and tensor.is_floating_point()
        and min(tensor.shape[-2:]) > 1
    }
