"""Keeping Dynamo out of our own functions, where it would warn about each call into the core."""

from collections.abc import Callable
from typing import Any, TypeVar

from torch._C._dynamo import eval_frame

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Action = eval_frame._FrameAction


def skip_frames_of(function: Callable[..., Any], *, and_callees: bool) -> None:
    strategy = eval_frame._FrameExecStrategy(
        _Action.SKIP, _Action.SKIP if and_callees else _Action.DEFAULT
    )
    eval_frame.set_code_exec_strategy(function.__code__, strategy)


def uncompiled(function: _Function) -> _Function:
    """`torch.compiler.disable`, without the seconds that importing Dynamo takes.

    A call ends Dynamo's graph, but not the device's, so the step is still one program.
    """
    skip_frames_of(function, and_callees=True)
    function._torchdynamo_disable = True  # type: ignore[attr-defined]
    return function
