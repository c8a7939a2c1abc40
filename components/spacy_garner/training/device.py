"""Which device and precision to compute in."""

import shutil
import subprocess

import torch
from thinc import compat

from ..errors import GarnerError


def uses_bf16(precision: str, device: torch.device) -> bool:
    """`auto` means bf16 only where the hardware has it: emulated, it is slower than fp32."""
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"GPU {device.index} ({torch.cuda.get_device_name(device)})"
    return f"{device.type.upper()} ({torch.get_num_threads()} threads)"


def gpu_is_present() -> bool:
    if compat.has_torch_cuda_gpu:
        return True
    command = shutil.which("nvidia-smi")
    return command is not None and b"GPU" in subprocess.run([command, "-L"], capture_output=True).stdout


def gpu_obstacle() -> str | None:
    """Why a GPU cannot be used, or None if it can."""
    if not gpu_is_present():
        return "no NVIDIA GPU was found"
    if torch.version.cuda is None:
        return f"torch {torch.__version__} is a build without CUDA"
    if not compat.has_torch_cuda_gpu:
        return "torch cannot reach it (check the driver and CUDA_VISIBLE_DEVICES)"
    if not compat.has_cupy:
        return "CuPy is not installed (it comes with the `gpu` extra)"
    if not compat.has_cupy_gpu:
        return "CuPy cannot reach it (check that CuPy's CUDA version suits the driver)"
    return None


def choose_gpu(gpu_id: str) -> int:
    """spaCy's GPU number for `auto` or a number; -1 is the CPU."""
    if gpu_id == "auto":
        return -1 if gpu_obstacle() else 0
    try:
        number = int(gpu_id)
    except ValueError:
        raise GarnerError(f"The GPU id must be auto, -1 or a number, not {gpu_id!r}.") from None
    if number >= 0 and (obstacle := gpu_obstacle()):
        raise GarnerError(f"Cannot use GPU {number}: {obstacle}.")
    return max(number, -1)
