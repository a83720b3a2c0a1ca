"""What image formats have no field for, as JSON that each stores in a text field."""

import dataclasses
import json
from typing import Any

from sepviewer.data.errors import SepviewerError
from sepviewer.data.image import Image, PixelClass

OWN_KEY = "sepviewer"


def own_json(image: Image, *, with_spacing: bool = False) -> str:
    """Return one line of ASCII. `with_spacing` is for a format that cannot state a voxel size."""
    own = {
        "channel_names": image.channel_names,
        "classes": [dataclasses.asdict(entry) for entry in image.classes],
        "background": image.background,
        "provenance": dict(image.provenance),
    }
    if image.missing:
        own["missing"] = sorted(image.missing)
    if with_spacing:
        own["spacing"] = image.spacing
    try:
        return json.dumps(own)
    except (TypeError, ValueError) as error:
        raise SepviewerError(f"The provenance of {image.name} is not JSON: {error}.") from error


def own_details(text: str | None) -> dict[str, Any]:
    """Return the `Image` fields in what `own_json` wrote; none for a file from elsewhere."""
    if not text:
        return {}
    own = json.loads(text)
    return {
        "channel_names": tuple(map(str, own["channel_names"])),
        "classes": tuple(PixelClass(**entry) for entry in own["classes"]),
        "background": int(own["background"]),
        "provenance": dict(own.get("provenance", {})),
        "missing": frozenset((int(t), int(c), int(z)) for t, c, z in own.get("missing", ())),
        **({"spacing": own["spacing"]} if "spacing" in own else {}),
    }
