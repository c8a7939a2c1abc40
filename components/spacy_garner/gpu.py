"""Find a GPU that spaCy can use, or the reason why there is none."""

import shutil
import subprocess

from thinc import compat
from thinc.api import require_gpu

from .errors import GarnerError


def gpu_is_present() -> bool:
    if compat.has_torch_cuda_gpu:
        return True
    if not shutil.which("nvidia-smi"):
        return False
    return subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout.startswith(b"GPU")


def gpu_obstacle() -> str | None:
    """Why a GPU cannot be used, or None if it can."""
    if not gpu_is_present():
        return "no NVIDIA GPU was found"
    if not compat.has_torch or compat.torch.version.cuda is None:
        return "no CUDA build of torch is installed"
    if not compat.has_torch_cuda_gpu:
        return "torch cannot reach it (check the driver and CUDA_VISIBLE_DEVICES)"
    if not compat.has_cupy:
        return "CuPy is not installed (it comes with the `gpu` extra)"
    if not compat.has_cupy_gpu:
        return "CuPy cannot reach it (check that CuPy's CUDA version suits the driver)"
    return None


def select_gpu(gpu_id: str) -> int:
    """Switch to the GPU that `auto` or a number stands for. Returns its number; -1 is the CPU."""
    obstacle = gpu_obstacle()
    try:
        number = (-1 if obstacle else 0) if gpu_id == "auto" else int(gpu_id)
    except ValueError:
        raise GarnerError(f"The GPU id must be auto, -1 or a number, not {gpu_id!r}.") from None
    if number < 0:
        return -1
    if obstacle:
        raise GarnerError(f"Cannot use GPU {number}: {obstacle}.")
    require_gpu(number)
    return number
