"""A user's `torch.nn.Module` as a learner's network."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ...simulator.support.errors import InputError
from .network import Weights


class Modules(Weights):
    """One module, or a module for each twin. Modules take and give [batch, ·], as is usual.

    They stay in evaluation mode, so that acting repeats. Their buffers are saved and never trained.
    """

    def __init__(self, flat: Tensor, modules: nn.ModuleList, twins: int, trained: bool) -> None:
        self._modules, self._twins = copy.deepcopy(modules), twins
        own = _tensors(self._modules)
        super().__init__(flat, [tuple(tensor.shape) for tensor in own], trained)
        for index, (tensor, view) in enumerate(zip(own, list(self.tensors), strict=True)):
            tensor.data = view.data
            if tensor.requires_grad:
                self.tensors[index] = tensor.requires_grad_(trained)
        self._template = modules

    def __call__(self, x: Tensor) -> Tensor:
        outputs = [module(x.T).T.contiguous() for module in self._modules]
        return torch.stack(outputs) if self._twins else outputs[0]

    def over(self, flat: Tensor, trained: bool = False) -> "Modules":
        return Modules(flat, self._template, self._twins, trained)


def modules(
    kind: type[nn.Module], inputs: int, outputs: int, rng: np.random.Generator, twins: int
) -> Modules:
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(int(rng.integers(2**63)))
        built = nn.ModuleList(kind(inputs, outputs) for _ in range(twins or 1)).float().eval()
        shape = tuple(getattr(built[0](torch.zeros(3, inputs)), "shape", ()))
    if shape != (3, outputs) or not any(tensor.requires_grad for tensor in built.parameters()):
        raise InputError(
            f"learning.network {kind.__name__}({inputs}, {outputs}) must have parameters to train, "
            f"and map [batch, {inputs}] to [batch, {outputs}]. For a batch of 3 it gave {shape}"
        )
    flat = torch.cat([tensor.detach().flatten() for tensor in _tensors(built)])
    return Modules(flat, built, twins, trained=False)


def _tensors(module: nn.Module) -> Sequence[Tensor]:
    return [*module.parameters(), *filter(Tensor.is_floating_point, module.buffers())]
