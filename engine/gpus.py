"""What is wrong with a GPU: why torch cannot use one that is present, and which cards fail in fp16."""

import os
import re
import shutil
import subprocess
import warnings
from functools import cache

import torch

INSTALL_PAGE = "https://pytorch.org/get-started/locally"
# The build for CUDA 12.6 has kernels for older cards than the default one, and runs on the drivers of CUDA 12.
INSTALL_FOR_CUDA_12 = (
    "`pip install --force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/cu126`"
)
NVIDIA_SMI_SECONDS = 10
# The Turing cards without tensor cores, on which cuDNN's fp16 convolutions can give NaN (pytorch#77955).
_NO_SAFE_FP16 = re.compile(r"GTX 16\d\d|\bT\d{3,4}\b|\bMX[45]50\b")


def has_safe_fp16(device: torch.device) -> bool:
    """Return False for the GTX 16 series, Quadro T400 to T2000, MX450 and MX550. The Tesla T4 is not among them."""
    return not _NO_SAFE_FP16.search(torch.cuda.get_device_name(device))


def why_unusable(index: int) -> str | None:
    """Return why torch cannot use a GPU that is present, and what to install. None if it can, or if there is none."""
    if not torch.cuda.is_available():
        return _why_no_cuda()
    if index < torch.cuda.device_count():
        return _why_no_kernels(index)
    return None


def _why_no_kernels(index: int) -> str | None:
    """Only a card outside the build's whole range is refused. torch itself warns of the gaps inside it."""
    if torch.version.cuda is None:  # ROCm names its architectures in another way
        return None
    architectures = " ".join(torch.cuda.get_arch_list())  # such as "sm_75 sm_90a compute_120"
    built_for = [divmod(int(number), 10) for number in re.findall(r"\d+", architectures)]
    if not built_for:
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # starting CUDA warns of the same fault, at length
        major, minor = torch.cuda.get_device_capability(index)

    newest_major, _ = max(built_for)
    compiles_for_newer_cards = "compute_" in architectures
    if (major, minor) < min(built_for):
        remedy = f"Install the build for older cards: {INSTALL_FOR_CUDA_12}"
    elif major > newest_major and not compiles_for_newer_cards:
        remedy = f"Install a build for a newer CUDA from {INSTALL_PAGE}"
    else:
        return None
    name = torch.cuda.get_device_name(index)
    return f"torch {torch.__version__} has no kernels for the {name}, of compute capability {major}.{minor}. {remedy}"


def _why_no_cuda() -> str | None:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and visible.strip() in ("", "-1"):  # the user has hidden the GPUs
        return None
    found = _first_nvidia_gpu()
    if found is None:
        return None
    name, driver = found
    if torch.version.cuda is None:
        return f"torch {torch.__version__} is built without CUDA, so it cannot use the {name}. See {INSTALL_PAGE}"
    if visible is not None:
        name += f" (CUDA_VISIBLE_DEVICES is {visible!r})"
    return (
        f"torch is built for CUDA {torch.version.cuda}, which does not start on the {name} with driver {driver}. "
        f"Update the driver, or install the build for CUDA 12: {INSTALL_FOR_CUDA_12}"
    )


@cache
def _first_nvidia_gpu() -> tuple[str, str] | None:
    """Return the name and driver version of a GPU, as the driver's own program reports them."""
    program = shutil.which("nvidia-smi")
    if program is None:
        return None
    command = [program, "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        output = subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True, timeout=NVIDIA_SMI_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return None
    first_line, _, _ = output.partition("\n")
    name, _, driver = first_line.rpartition(",")
    if not name:
        return None
    return name.strip(), driver.strip()
