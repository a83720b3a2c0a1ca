"""What sepviewer raises on purpose."""


class SepviewerError(Exception):
    """A refusal. Its message is a sentence for the user that names the cause."""


class VoxelSizeError(SepviewerError):
    """An image's voxel size is too far from a model's to resample; ignoring it is the remedy."""


class ChannelNamesError(SepviewerError):
    """An image's channels are named otherwise than a model's; ignoring the names is a remedy."""


class DiskError(SepviewerError):
    """The disk is full or read-only, so that writing anything else would fail too."""


class AmbiguousBank(SepviewerError):
    """A bank file can be read in several ways, and the user has to choose."""


class Cancelled(Exception):
    """The work was stopped on request."""


def check_model(condition: bool, fault: str) -> None:
    if not condition:
        raise SepviewerError(f"The model is not usable: {fault}.")
