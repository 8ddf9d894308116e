"""Using memory well: a batch size that fits a GPU, and image caches shared between ranks."""

from copy import deepcopy

import torch

from ...data.loading.image_cache import Images
from ...models.yolo import Model
from ...utils.console import log
from ...utils.process import usable_cores
from .distributed import World

GPU_SHARE = 0.75  # the rest is for cuDNN's workspaces, fragmentation and validation
CPU_BATCH_SIZE = 16


def largest_batch(free: float, fixed: float, per_image: float, images: int) -> int:
    """Return the batch size that fills GPU_SHARE of `free` bytes, but leaves an epoch of `images` eight batches."""
    size = int(min((GPU_SHARE * free - fixed) / per_image, max(images // 8, 2), 1024))
    return max(size - size % 8 if size > 8 else size, 1)


def fit_batch_size(model: Model, side: int, images: int, world: World, dtype: torch.dtype) -> int:
    """Return the total batch size for `--batch-size -1`, from the memory that two small batches take."""
    device = world.device
    if device.type != "cuda":
        log.info(f"--batch-size -1 measures a GPU; on {device} the batch size is {CPU_BATCH_SIZE * world.size}")
        return CPU_BATCH_SIZE * world.size
    free = torch.cuda.mem_get_info(device)[0]
    trial = deepcopy(model).to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    peaks = []
    for count in (2, 2, 4):  # the first also pays for starting cuDNN
        torch.cuda.reset_peak_memory_stats(device)
        pictures = torch.zeros(count, side, side, 3, device=device, dtype=dtype).permute(0, 3, 1, 2)
        with torch.autocast("cuda", dtype, enabled=dtype != torch.float32):
            trial.features(pictures)
        peaks.append(torch.cuda.max_memory_allocated(device))
    del trial
    torch.cuda.empty_cache()
    # Weights, gradients, the average and up to two optimizer states. Backward adds about a quarter to activations.
    fixed = 5 * 4 * sum(parameter.numel() for parameter in model.parameters())
    size = largest_batch(free, fixed, 1.25 * max(peaks[2] - peaks[1], 1) / 2, images // world.size)
    size = min(world.gather(size)) * world.size
    log.info(f"Batch size {size} fits the {free / 2**30:.0f} GiB that are free")
    return size


def cache_images(images: Images, where: str, world: World) -> None:
    """Give each machine one cache, which its ranks fill together."""
    whole = images.disk_file() if where == "disk" else None
    if whole and not world.all_reduce_max(not whole.exists()):
        images.use(whole)
        return
    file = world.from_local_leader(lambda: images.allocate(where))
    try:
        if file:
            images.fill(file, world.local_rank, world.local_size, max(usable_cores() // world.local_size, 1))
        world.barrier()
        world.from_local_leader(lambda: file and whole and images.keep(file, whole))
    finally:
        if file and whole and world.local_rank == 0:
            file.unlink(missing_ok=True)
    if file:
        images.use(whole or file)
