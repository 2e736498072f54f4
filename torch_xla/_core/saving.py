"""Raising a late error before a file is overwritten, as the CPU would have stopped before that."""

import contextlib
import contextvars
import functools
import io
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any, Self

import torch

from torch_xla import _XLAC
from torch_xla._compat import saving as compat
from torch_xla._compat.dynamo import skip_frames_of
from torch_xla._compat.wrapping import Function, wrap, wraps
from torch_xla._core import imports, nested, pending

# The storages that the current `torch.save` has read.
_checked: contextvars.ContextVar[dict[int, Any] | None] = contextvars.ContextVar(
    "checked", default=None
)


def require_values(values: Iterable[Any]) -> None:
    """Raises what reading the tensors would raise, with one at a time on the host."""
    for tensor in filter(nested.is_on_xla, values):
        tensor.detach().cpu()


def _tensors_of(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Not `state_dict()`, whose hooks may involve other processes."""
    return dict([*model.named_parameters(), *model.named_buffers()])


def _require_storage(storage: Any) -> None:
    checked = _checked.get()
    if checked is not None and storage.device.type == "xla" and id(storage) not in checked:
        storage.cpu()
        checked[id(storage)] = storage


def _before_truncation(event: str, arguments: Any, is_over: Function = sys.is_finalizing) -> None:
    """In `with open(path, "wb") as file: torch.save(x, file)`, the save would come too late."""
    if event == "open" and not is_over() and arguments[2] & os.O_TRUNC and _XLAC._started():
        path = arguments[0]
        is_at_stake = not isinstance(path, int) and os.path.isfile(path) and os.path.getsize(path)
        if is_at_stake:
            pending.finish()


@functools.cache
def _watch_open() -> None:
    skip_frames_of(_before_truncation, and_callees=True)
    sys.addaudithook(_before_truncation)


def watching_files(choose_plugin: Function) -> Function:
    """An audit hook slows all of Python a little, so it waits until the device is first used."""

    def choose() -> Any:
        _watch_open()
        return choose_plugin()

    return choose


class _PostponedFile(contextlib.ExitStack):
    """Opens only once the object has been pickled, which is when each storage is asked for."""

    def __init__(self, opener: Callable[[], contextlib.AbstractContextManager[Any]]) -> None:
        super().__init__()
        self._opener = opener
        self._file: Any = None
        self._pickled: list[bytes] = []  # the legacy format pickles straight into its file

    def __enter__(self) -> Self:
        self.callback(_checked.reset, _checked.set({}))
        return self

    def write(self, data: bytes) -> Any:
        return self._pickled.append(bytes(data)) if self._file is None else self._file.write(data)

    def __getattr__(self, name: str) -> Any:
        if self._file is None:
            self._file = self.enter_context(self._opener())
            for data in self._pickled:
                self._file.write(data)
        return getattr(self._file, name)


def _open_for_saving(target: object, opener: Function) -> Any:
    is_safe = not _XLAC._started() or isinstance(target, io.BytesIO)
    return opener() if is_safe else _PostponedFile(opener)


def _guard_distributed_checkpoints(module: Any) -> None:
    def check(state: Any, storage_writer: Any) -> None:
        is_local = isinstance(storage_writer, module.FileSystemWriter)
        if not is_local or os.path.exists(os.path.join(storage_writer.path, ".metadata")):
            require_values(nested.find(state, nested.is_on_xla))

    compat.before_distributed_save(check)


def _guard_pretrained_models(module: Any) -> None:
    """It removes the shards of the earlier model before it reads the first tensor."""

    @wraps(module.PreTrainedModel, "save_pretrained")
    def save_pretrained(original: Function, self: Any, *args: Any, **kwargs: Any) -> Any:
        require_values((kwargs.get("state_dict") or _tensors_of(self)).values())
        return original(self, *args, **kwargs)


def _guard_accelerated_models(module: Any) -> None:
    @wraps(module.Accelerator, "save_model")
    def save_model(original: Function, self: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        require_values(_tensors_of(model).values())
        return original(self, model, *args, **kwargs)


def _guard_programs() -> None:
    """Their writers are in C++, and open the file before they read a tensor."""

    def save_module(original: Function, self: Any, *args: Any, **kwargs: Any) -> Any:
        require_values(_tensors_of(self).values())
        return original(self, *args, **kwargs)

    wrap("save", save_module, torch.jit.RecursiveScriptModule, torch.jit.ScriptModule)

    @wraps(torch.export, "save")
    def save_program(original: Function, ep: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(ep, torch.export.ExportedProgram):
            require_values([*ep.state_dict.values(), *ep.constants.values()])
        return original(ep, *args, **kwargs)


def install() -> None:
    # This tagger claims no storage. It is how each is seen before the file is opened.
    torch.serialization.register_package(87, _require_storage, lambda storage, location: None)
    compat.open_files_with(_open_for_saving)
    _guard_programs()
    imports.after_import("torch.distributed.checkpoint", _guard_distributed_checkpoints)
    imports.after_import("transformers.modeling_utils", _guard_pretrained_models)
    imports.after_import("accelerate.accelerator", _guard_accelerated_models)
