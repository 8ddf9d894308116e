"""A split's images at training size: decoded on demand, or once into a file that every worker and rank maps."""

import hashlib
import os
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from ...utils.console import log, progress
from ...utils.errors import InputError
from ...utils.files import cache_folder
from ..dataset import Dataset
from ..images import read_image
from ..letterbox import resize, scaled_size

ABANDONED_SECONDS = 3600  # a half-filled disk cache this old was left by a killed run


def _free_memory() -> int:
    """Return the bytes that this process may still use, which in a container or a Slurm job is not the machine's."""
    free = psutil.virtual_memory().available
    with suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().rpartition("::")[2].strip())
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # there is no such file, or it says "max"
                limit = int(Path(f"/sys/fs/cgroup/{group}/memory.max").read_text())
                free = min(free, limit - psutil.Process().memory_info().rss)
    return free


class Images:
    """`images[i]` is image i as (height, width, 3) uint8 RGB, reduced so that its longest side is at most `imgsz`."""

    def __init__(self, dataset: Dataset, imgsz: int) -> None:
        self.dataset, self.imgsz = dataset, imgsz
        self.sizes = dataset.sizes.astype(np.int64)
        for index in np.flatnonzero(self.sizes.max(1) > imgsz):
            self.sizes[index] = scaled_size(self.sizes[index].tolist(), (imgsz, imgsz))
        self._starts = np.concatenate([[0], self.sizes.prod(1).cumsum() * 3])
        self.byte_count = int(self._starts[-1])
        self._file: Path | None = None
        self._pixels: np.ndarray | None = None
        self._owner: Any = None  # keeps a RAM cache's file alive

    def __getitem__(self, index: int) -> np.ndarray:
        if self._file is None:
            return self._decode(index)
        if self._pixels is None:
            self._pixels = np.asarray(np.memmap(self._file, np.uint8, "r"))
        width, height = self.sizes[index]
        return self._pixels[self._starts[index] : self._starts[index + 1]].reshape(height, width, 3)

    def __getstate__(self) -> dict[str, Any]:
        """Workers that are spawned, not forked, map the file themselves."""
        return self.__dict__ | {"_pixels": None, "_owner": None}

    def _decode(self, index: int) -> np.ndarray:
        return resize(read_image(Path(self.dataset.paths[index]), self.imgsz), tuple(self.sizes[index].tolist()))

    def disk_file(self) -> Path:
        """Return where the disk cache of exactly these files, as they are now, belongs."""
        paths = self.dataset.paths.tolist()
        stamps = [(status.st_size, status.st_mtime_ns) for status in map(os.stat, paths)]
        which, state = (hashlib.sha256(repr(key).encode()).hexdigest()[:16] for key in ((paths, self.imgsz), stamps))
        return cache_folder() / "images" / f"{which}-{state}.rgb"

    def allocate(self, where: str) -> Path | None:
        """Return an empty file for a "ram" or "disk" cache, or None, with a warning, if there is no room."""
        folder = cache_folder() / "images"
        if where == "disk":
            folder.mkdir(parents=True, exist_ok=True)
        room = shutil.disk_usage(folder).free if where == "disk" else _free_memory()
        if self.byte_count > 0.7 * room:
            log.warning(f"--cache {where} needs {self.byte_count / 1e9:.1f} GB of {room / 1e9:.1f} free: not caching")
            return None
        if where == "disk":
            whole = self.disk_file()
            for other in folder.glob(f"{whole.name.partition('-')[0]}-*"):
                if not other.name.startswith(whole.stem) or other.stat().st_mtime < time.time() - ABANDONED_SECONDS:
                    other.unlink(missing_ok=True)
            file = whole.with_suffix(f".{os.getpid()}.partial")
            file.touch()
        elif hasattr(os, "memfd_create"):  # memory with a path, free of /dev/shm's limit, and gone after a kill
            self._owner = os.fdopen(os.memfd_create("yolov3-images"), "wb")
            file = Path(f"/proc/{os.getpid()}/fd/{self._owner.fileno()}")
        else:
            self._owner = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
            file = Path(self._owner.name) / "images.rgb"
            file.touch()
        os.truncate(file, self.byte_count)
        return file

    def fill(self, file: Path, share: int, shares: int, threads: int) -> None:
        """Decode every `shares`-th image into an allocated file."""

        def store(index: int) -> None:
            pixels = np.ascontiguousarray(self._decode(index))
            with file.open("r+b") as stream:
                stream.seek(self._starts[index])
                stream.write(pixels.data)

        indices = range(share, len(self.sizes), shares)
        with ThreadPoolExecutor(threads) as pool:
            for _ in progress(pool.map(store, indices), total=len(indices), desc="Caching images"):
                pass

    @staticmethod
    def keep(file: Path, whole: Path) -> None:
        """Give a filled disk cache its final name, once it is safely on the disk."""
        with file.open("r+b") as stream:
            os.fsync(stream.fileno())
        file.replace(whole)

    def use(self, file: Path) -> None:
        """Serve images from a filled file from now on."""
        if file.stat().st_size != self.byte_count:
            raise InputError(f"the image cache {file} is damaged. Delete it")
        self._file = file
