"""What running an unedited script needs of PyTorch's private names."""

from collections.abc import Callable
from typing import Any

import torch
import torch.jit._builtins
import torch.utils._device

from torch_xla._compat.wrapping import Function, wrap

# These make new memory from sizes or numbers.
MAKERS = """arange empty empty_strided eye full linspace logspace normal ones rand randint randn
    randperm scalar_tensor tensor zeros tril_indices triu_indices hann_window
    hamming_window""".split()  # noqa: SIM905
_OTHERS = """as_tensor asarray empty_like full_like ones_like rand_like randint_like randn_like
    zeros_like sparse_coo_tensor sparse_csr_tensor bartlett_window blackman_window
    kaiser_window""".split()  # noqa: SIM905


def wrap_factories(wrapper: Function, names: list[str] = MAKERS + _OTHERS) -> None:
    """TorchScript and `with torch.device(...)` know them by their identity."""
    torch.utils._device._device_constructors()  # which is cached
    for name in names:
        op = torch.jit._builtins._find_builtin(getattr(torch, name))
        wrap(name, wrapper, torch, is_checked=False)
        if op is not None:
            torch.jit._builtins._register_builtin(getattr(torch, name), op)


def translate_default_device(translated: Callable[[Any], Any]) -> None:
    def start(original: Function, context: Any, device: Any) -> None:
        original(context, translated(device))

    wrap("__init__", start, torch.utils._device.DeviceContext)


def has_default_device() -> bool:
    """Or any other mode, which may give one."""
    return bool(torch._C._len_torch_function_stack())


def own_parameters(module: torch.nn.Module) -> Any:
    return module._parameters.values()


def holders_of_memory(tensor: torch.Tensor) -> int:
    """How many tensors show its storage."""
    storage = tensor.untyped_storage()
    return int(torch._C._storage_Use_Count(storage._cdata)) - 1


def base_of(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor._base is None else tensor._base


def wrap_fetching(wrapper: Function) -> None:
    wrap("__next__", wrapper, torch.utils.data.dataloader._BaseDataLoaderIter)
