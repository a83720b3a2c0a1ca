"""Files that ship with the product."""

from pathlib import Path


def resource(name: str) -> Path:
    """Return the path of a file that ships with the product.

    `resources/` is inside the package in a wheel, and beside it in a checkout.
    """
    package = Path(__file__).parents[1]
    packaged = package / "resources"
    return (packaged if packaged.is_dir() else package.parent / "resources") / name
