"""Choosing the device and the precision."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from ..utils.errors import InputError

CPU_BATCH_PIXELS = 2 * 640 * 640  # for inference: larger batches take more memory and no less time
DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "off": torch.float32}
PRECISION_NAMES = {torch.bfloat16: "bf16", torch.float16: "fp16", torch.float32: "fp32"}


def select_devices(request: str | int | torch.device | None) -> list[torch.device]:
    """Return the devices that `--device` names: `cpu`, `mps`, `0`, `cuda:0` or `0,1`. Empty means CUDA when present."""
    text = "" if request is None else str(request).lower().replace(" ", "").strip("[]()")
    if set(text.split(",")) == {"cpu"} or (not text and not torch.cuda.is_available()):
        return [torch.device("cpu")] * len(text.split(","))
    if text == "mps":
        if not torch.backends.mps.is_available():
            raise InputError("--device mps: this machine or build of torch has no MPS. Use --device cpu")
        return [torch.device("mps")]
    numbers = "0" if text in ("", "cuda") else text.replace("cuda:", "")
    if not re.fullmatch(r"\d+(,\d+)*", numbers):
        raise InputError(f"unknown --device {request!r}. Use cpu, mps, or CUDA indices such as 0 or 0,1")
    indices, present = [int(number) for number in numbers.split(",")], torch.cuda.device_count()
    if max(indices) >= present:
        raise InputError(f"--device {request}: torch sees {present} CUDA devices. Use --device cpu or a lower index")
    if len(set(indices)) < len(indices):
        raise InputError(f"--device {request} names a device twice")
    return [torch.device("cuda", index) for index in indices]


def select_device(request: str | int | torch.device | None) -> torch.device:
    """Return the one device that `--device` names."""
    device, *others = select_devices(request)
    if others:
        raise InputError(f"--device {request}: only training uses several devices. Name one")
    return device


def select_dtype(amp: str, device: torch.device) -> torch.dtype:
    """Return the precision that `--amp` means on this device."""
    if amp != "auto":
        if amp not in DTYPES:
            raise InputError(f"--amp takes one of auto, {', '.join(DTYPES)}, not {amp!r}")
        return DTYPES[amp]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    # AMX implies AVX-512 BF16. Emulated bf16 is slower than fp32.
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else torch.float32


def describe(device: torch.device, dtype: torch.dtype) -> str:
    """Return a phrase such as "cuda:0 (NVIDIA H100), bf16"."""
    detail = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} threads"
    return f"{device} ({detail}), {PRECISION_NAMES[dtype]}"


@contextmanager
def explained_out_of_memory() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if re.search("out of memory|ALLOC_FAILED|can't allocate memory", str(error)):
            raise InputError("the device is out of memory. Lower --batch-size or --img") from error
        raise


@contextmanager
def cudnn_tuning(enabled: bool) -> Iterator[None]:
    """Whether cuDNN times its algorithms for each new shape, which pays only while the shapes stay the same."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, enabled
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


def network_input(images: Tensor, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Turn (batch, height, width, 3) uint8 into (batch, 3, height, width) in 0..1, channels_last, on the device."""
    return images.to(device, non_blocking=True).permute(0, 3, 1, 2).to(dtype).div_(255)
