"""The bridge between thinc and a torch module whose shape is known only after initialisation."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import safetensors.torch
import srsly
import torch
from thinc.api import Optimizer, PyTorchShim, get_torch_default_device

from ..errors import GarnerError
from .cpu import CheapDropout, keep_freed_memory
from .optimizer import LayeredAdamW


def uses_bf16(precision: str, device: torch.device) -> bool:
    """`auto` means bf16 only where the hardware has it: emulated, it is slower than fp32."""
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


class Network(torch.nn.Module):
    """A module that is stored as plain settings plus safetensors, never as a pickle."""

    part: str
    """Which of the optimiser's learning rates applies."""

    def to_spec(self) -> dict[str, Any]:
        raise NotImplementedError

    @classmethod
    def from_spec(cls, spec: dict[str, Any]) -> "Network":
        return cls(**spec)


class NetworkShim(PyTorchShim):
    def __init__(self, network_type: type[Network], *, precision: str = "fp32") -> None:
        super().__init__(None)
        self.network_type = network_type
        self.precision = precision

    @property
    def is_ready(self) -> bool:
        return self._model is not None

    @property
    def network(self) -> Any:
        if not self.is_ready:
            raise GarnerError("The pipeline is not initialised: call nlp.initialize() first.")
        return self._model

    @network.setter
    def network(self, network: Network) -> None:
        self._model = network.to(get_torch_default_device()).eval()

    @contextmanager
    def running(self, is_train: bool) -> Iterator[Any]:
        """The network, set up for a forward pass."""
        network, device = self.network, self.device
        if network.training != is_train:
            network.train(is_train)
        with ExitStack() as stack:
            stack.enter_context(torch.set_grad_enabled(is_train))
            if uses_bf16(self.precision, device):
                stack.enter_context(torch.autocast(device.type, dtype=torch.bfloat16))
            if is_train and device.type == "cpu":
                keep_freed_memory()
                stack.enter_context(CheapDropout())
            yield network

    def finish_update(self, optimizer: Optimizer) -> None:
        if isinstance(optimizer, LayeredAdamW):
            optimizer.step_module(self.network, self.network.part)
        else:
            super().finish_update(optimizer)

    def restore(self, spec: Any, weights: dict[str, torch.Tensor]) -> None:
        network = self.network_type.from_spec(spec)
        network.load_state_dict(weights)
        self.network = network

    def to_bytes(self) -> bytes:
        if not self.is_ready:
            return b""
        weights = safetensors.torch.save(self.network.state_dict())
        return srsly.msgpack_dumps({"spec": self.network.to_spec(), "weights": weights})

    def from_bytes(self, bytes_data: bytes) -> "NetworkShim":
        if bytes_data:
            stored: Any = srsly.msgpack_loads(bytes_data)
            self.restore(stored["spec"], safetensors.torch.load(stored.pop("weights")))
        return self
