"""The threads and the memory that a job may use."""

import psutil

from sepviewer.data.errors import SepviewerError
from sepviewer.execution.tiling import thread_count

_BYTES_A_THREAD = 5e8


class Budget:
    """Work that can be cut up stays within `total` bytes: the GB asked for, or 0.5 a thread.

    Work that cannot is refused past the GB asked for, or else past half of the machine's memory.
    """

    def __init__(self, threads: int | None = None, gigabytes: float | None = None) -> None:
        if gigabytes is not None and not gigabytes > 0:
            raise SepviewerError(f"The memory budget must be above 0 GB, not {gigabytes}.")
        self.threads = thread_count(threads)
        self._limit = 1e9 * gigabytes if gigabytes else _HALF_OF_MEMORY
        self.total = self._limit if gigabytes else min(self._limit, _BYTES_A_THREAD * self.threads)
        self.share = self.total / self.threads

    def require(self, need: float, task: str, remedy: str = "") -> None:
        if need > self._limit:
            raise SepviewerError(
                f"{task} needs at least {need / 1e9:.2g} GB, which is over the memory budget of "
                f"{self._limit / 1e9:.2g} GB.{remedy}"
            )

    def threads_for(self, need: float) -> int:
        """Return how many pieces of work that each take `need` bytes may run at once."""
        return max(1, min(self.threads, int(self.total / max(need, 1))))


_HALF_OF_MEMORY = psutil.virtual_memory().total / 2
