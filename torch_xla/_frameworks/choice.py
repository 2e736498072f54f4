"""Whether accelerate, and with it transformers' `Trainer`, runs on the device.

Left alone, both take the device whenever this package is installed, whatever the program says, and
ask `is_torch_xla_available` at every turn. Here that function tells what the program has chosen.
"""

import os
import sys
from typing import Any

import torch

from torch_xla._compat.wrapping import Function, wraps
from torch_xla._core import imports
from torch_xla._distributed import launch, replicas, spmd

_QUESTION = "is_torch_xla_available"
_FRAMEWORKS = "accelerate.", "transformers."


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "y", "yes", "t", "true", "on")


def _is_asked_for() -> bool:
    is_named = os.environ.get("PJRT_DEVICE") or os.environ.get("ACCELERATE_TORCH_DEVICE")
    return bool(is_named) or _is_set("USE_TORCH_XLA") or launch.is_in_use() or spmd.is_spmd()


def _pytorch_has_an_accelerator() -> bool:
    # Asking CUDA itself would spoil it for workers that are forked later.
    with launch.environment({"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}):
        return torch.cuda.is_available() or torch.accelerator.is_available()


def _takes_xla(cpu: bool = False, backend: str | None = None) -> bool:
    if cpu or _is_set("ACCELERATE_USE_CPU") or _is_set("ACCELERATE_USE_DEEPSPEED"):
        return False
    if backend is not None:
        return backend == "xla"
    if not os.environ.get("ACCELERATE_TORCH_DEVICE", "xla").startswith("xla"):
        return False
    return _is_asked_for() or not _pytorch_has_an_accelerator()


def _shared_state() -> dict[str, Any]:
    """accelerate's, which is empty until the program has chosen."""
    state = getattr(sys.modules.get("accelerate.state"), "PartialState", None)
    return {} if state is None else state._shared_state


def is_xla() -> bool:
    state = _shared_state()
    return bool(state["_takes_xla"]) if "_takes_xla" in state else _takes_xla()


def _answer_by_the_choice(module: Any) -> None:
    original = getattr(module, _QUESTION, None)
    if original is None:
        return

    @wraps(module, _QUESTION)
    def answer(original: Function, *args: Any, **kwargs: Any) -> bool:
        # Their modules ask so as to import what a later choice may need.
        caller = sys._getframe(2)
        is_importing = caller.f_code.co_name == "<module>"
        is_theirs = caller.f_globals.get("__name__", "").startswith(_FRAMEWORKS)
        return original(*args, **kwargs) and ((is_importing and is_theirs) or is_xla())

    answer.cache_clear = getattr(original, "cache_clear", None)  # type: ignore[attr-defined]
    for other in list(sys.modules.values()):
        # Not `vars`, which would set off a lazy module.
        names = object.__getattribute__(other, "__dict__") if isinstance(other, type(sys)) else {}
        if names.get(_QUESTION) is original:
            names[_QUESTION] = answer


def _let_the_program_choose(module: Any) -> None:
    partial, whole = module.PartialState, module.AcceleratorState
    for state in (partial, whole, module.GradientState):
        # A plain dict again, for all threads: a replica is a process here.
        state._shared_state = state._shared_state

    @wraps(partial, "_prepare_backend")
    def choose(
        original: Function,
        self: Any,
        cpu: bool = False,
        sagemaker_dp: bool = False,
        backend: Any = None,
    ) -> Any:
        self._takes_xla = _takes_xla(cpu, backend)
        return original(self, cpu, sagemaker_dp, backend)

    def give_way_to_the_cpu() -> None:
        """An earlier `PartialState()`, as for logging, would have had the CPU without us."""
        is_alone = partial._shared_state.get("num_processes") == 1
        if is_alone and partial._shared_state.get("backend") == "xla" and not whole._shared_state:
            partial._reset_state()

    @wraps(partial, "__init__")
    def start(original: Function, self: Any, cpu: bool = False, **kwargs: Any) -> None:
        if cpu:
            give_way_to_the_cpu()
        original(self, cpu, **kwargs)
        if self.backend == "xla":
            self.local_process_index = replicas.place().local_rank  # it has -1 for a lone process

    @wraps(whole, "__init__")
    def start_whole(
        original: Function,
        self: Any,
        mixed_precision: Any = None,
        cpu: bool = False,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if cpu:
            give_way_to_the_cpu()
        original(self, mixed_precision, cpu, *args, **kwargs)


def install() -> None:
    imports.after_import("accelerate.utils.imports", _answer_by_the_choice)
    imports.after_import("transformers.utils.import_utils", _answer_by_the_choice)
    imports.after_import("accelerate.state", _let_the_program_choose)
