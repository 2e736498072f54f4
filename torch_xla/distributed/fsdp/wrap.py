"""Policies that choose the submodules which get an FSDP wrapper of their own.

A policy is asked twice about each module: with `recurse`, whether to look inside it, and then
whether to wrap it, given the number of its parameters that no inner wrapper has taken.
"""

from collections.abc import Callable, Collection
from typing import Any

from torch import nn

from torch_xla._frameworks import for_trainer

_Classes = Collection[type[nn.Module]]


def always_wrap_policy(*args: object, **kwargs: object) -> bool:
    return True


def lambda_auto_wrap_policy(
    module: nn.Module, recurse: bool, unwrapped_params: int, lambda_fn: Callable[[nn.Module], bool]
) -> bool:
    return recurse or lambda_fn(module)


def transformer_auto_wrap_policy(
    module: nn.Module, recurse: bool, unwrapped_params: int, transformer_layer_cls: _Classes
) -> bool:
    return recurse or isinstance(module, tuple(transformer_layer_cls))


def size_based_auto_wrap_policy(
    module: nn.Module,
    recurse: bool,
    unwrapped_params: int,
    min_num_params: int = 10**8,
    force_leaf_modules: _Classes | None = None,
    exclude_wrap_modules: _Classes | None = None,
) -> bool:
    """By default attention stays whole, as it uses its children's weights without calling them."""
    leaves = [nn.MultiheadAttention] if force_leaf_modules is None else force_leaf_modules
    excluded = leaves if recurse else exclude_wrap_modules or ()
    return unwrapped_params >= min_num_params and not isinstance(module, tuple(excluded))


def _wrap_children(
    module: nn.Module, policy: Callable[..., bool], wrapper: Callable[[nn.Module], nn.Module]
) -> int:
    """Returns the number of parameters that have been taken."""
    taken = 0
    for name, child in list(module.named_children()):
        count = sum(parameter.numel() for parameter in child.parameters())
        if isinstance(child, _Wrapper):
            taken += count
            continue
        inner = 0
        if policy(module=child, recurse=True, unwrapped_params=count):
            inner = _wrap_children(child, policy, wrapper)
        is_callable = type(child).forward is not nn.Module.forward
        if is_callable and policy(module=child, recurse=False, unwrapped_params=count - inner):
            setattr(module, name, wrapper(child))
            inner = count
        taken += inner
    return taken


class _Wrapper(nn.Module):
    """What both kinds of FSDP share: they stand in for the module inside."""

    def __init__(self) -> None:
        super().__init__()
        for_trainer.adapt_to_fsdp()

    @property
    def _wrapped(self) -> nn.Module:
        return next(self.children())

    @property
    def module(self) -> Any:
        return self._wrapped

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        """Accepts the names that the module has without its wrapper, too."""
        inner = f"{prefix}{next(iter(self._modules))}."
        for name in [key for key in state if key.startswith(prefix) and not key.startswith(inner)]:
            state[inner + name.removeprefix(prefix)] = state.pop(name)
        super()._load_from_state_dict(state, prefix, *args)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if not self.__dict__.get("_modules"):
                raise
            return getattr(self._wrapped, name)

    def __getitem__(self, key: int) -> Any:
        return self._wrapped[key]  # type: ignore[index]
