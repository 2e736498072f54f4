import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn

from torch_xla import _XLAC
from torch_xla._compat import private
from torch_xla._distributed import exchange, group
from torch_xla._distributed import shards as _shards
from torch_xla.distributed.fsdp._substitution import Place, substituted
from torch_xla.distributed.fsdp.wrap import _wrap_children, _Wrapper

_INNER_NAME = "_fsdp_wrapped_module"
METADATA_VERSION = 1

# These only tune how XLA's own collectives are laid out and scheduled.
_TUNING = frozenset(
    {"execute_sharding_on_init", "mark_step_on_finalization", "disable_reshard_on_root"}
    | {"optimization_barrier_in_forward", "optimization_barrier_in_backward"}
    | {"shard_param_on_dim_0", "pin_layout_in_collective_ops", "coalesce_all_gather_ops"}
    | {"reduce_scatter_bucket_size_mb", "sharding_rank", "sharding_world_size"}
    | {"fp32_reduce_scatter", "sync_on_finalization"}
    | {"_shard_size_multiple", "_use_xla_patched_linear"}
)


def original_name(name: str) -> str:
    """What a parameter or buffer is called without the wrappers."""
    return name.replace(f"{_INNER_NAME}.", "")


def parameter_places(module: nn.Module) -> list[Place]:
    """Where the module keeps parameters, leaving out those inside another wrapper."""
    if isinstance(module, _Wrapper):
        return []
    own = [
        (module, name)
        for name, value in private.own_parameters(module).items()
        if value is not None
    ]
    return own + [place for child in module.children() for place in parameter_places(child)]


def _full_shape(shard: torch.Tensor) -> tuple[int, ...] | None:
    return getattr(shard, "_fsdp_full_shape", None)


def _gather_again_when_needed(
    whole: Sequence[torch.Tensor], gathered: Callable[[], Sequence[torch.Tensor]]
) -> contextlib.AbstractContextManager[None]:
    """Keeps autograd from holding on to the whole parameters until the backward pass."""
    positions = {_XLAC._xla_get_tensor_id(tensor): i for i, tensor in enumerate(whole)}

    def pack(tensor: torch.Tensor) -> Callable[[], torch.Tensor]:
        if tensor.device.type == "xla" and _XLAC._xla_get_tensor_id(tensor) in positions:
            position = positions[_XLAC._xla_get_tensor_id(tensor)]
            view = tensor.size(), tensor.stride(), tensor.storage_offset()
            return lambda: gathered()[position].as_strided(*view)
        return functools.partial(_unchanged, tensor.detach(), private.version_of(tensor))

    return torch.autograd.graph.saved_tensors_hooks(pack, lambda unpack: unpack())


def _unchanged(tensor: torch.Tensor, version: int) -> torch.Tensor:
    """Autograd leaves this check to whoever packs its tensors."""
    if private.version_of(tensor) != version:
        raise RuntimeError(
            "one of the variables needed for gradient computation has been modified by an inplace "
            f"operation: a tensor of size {tensor.shape} is at version "
            f"{private.version_of(tensor)}; expected version {version} instead."
        )
    return tensor


class _Inner:
    """PyTorch/XLA has a second wrapper inside the first, so programs write `.module.module`."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "module"), name)

    def __getitem__(self, key: int) -> Any:
        return self.module[key]  # type: ignore[index]


class XlaFullyShardedDataParallel(_Wrapper):
    """Keeps one flat shard of each parameter, and gathers them for the time of `forward`.

    The backward pass averages the gradients and leaves each replica its shard of them, so
    `optimizer.step()` is enough. All replicas have to start from the same weights.
    """

    def __init__(
        self,
        module: nn.Module,
        reshard_after_forward: bool = True,
        flatten_parameters: bool = False,
        *,
        compute_dtype: torch.dtype | None = None,
        buffer_dtype: torch.dtype | None = None,
        sharding_groups: group.Groups = None,
        auto_wrap_policy: Callable[..., bool] | None = None,
        auto_wrapper_callable: Callable[..., nn.Module] | None = None,
        param_init_fn: Callable[[nn.Module], object] | None = None,
        **tuning: object,
    ) -> None:
        super().__init__()
        if unknown := tuning.keys() - _TUNING:
            raise TypeError(f"XlaFullyShardedDataParallel has no argument {min(unknown)!r}.")
        if auto_wrap_policy is not None:
            wrapper = functools.partial(
                auto_wrapper_callable or XlaFullyShardedDataParallel,
                reshard_after_forward=reshard_after_forward,
                compute_dtype=compute_dtype,
                buffer_dtype=buffer_dtype,
                sharding_groups=sharding_groups,
                param_init_fn=param_init_fn,
            )
            _wrap_children(module, auto_wrap_policy, wrapper)
        self._replicas = group.group_of(sharding_groups)
        self._compute_dtype = compute_dtype
        self.reshard_after_forward = reshard_after_forward
        self.rank, self.world_size = self._replicas.rank, self._replicas.size
        self._places = parameter_places(module)
        if any(shard.is_meta for shard in self._shards()):
            if param_init_fn is None:
                raise ValueError("A module on the meta device needs a param_init_fn.")
            param_init_fn(module)
        self.add_module(_INNER_NAME, module.to("xla"))
        for parameter in self._shards():
            if _full_shape(parameter) is None:  # or it is tied to one that has been sharded
                parameter._fsdp_full_shape = tuple(parameter.shape)  # type: ignore[attr-defined]
                parameter._is_sharded = True  # type: ignore[attr-defined]  # Lightning looks for it
                rows = exchange.as_rows(parameter.detach(), self.world_size)
                parameter.data, parameter.grad = rows[self.rank].clone(), None
        _shards.register(self, self._replicas, self._shards())
        if (dtype := buffer_dtype or compute_dtype) is not None:
            for buffer in filter(torch.is_floating_point, module.buffers()):
                buffer.data = buffer.to(dtype)

    @property
    def module(self) -> Any:
        return _Inner(self._wrapped)

    def _shards(self) -> list[torch.Tensor]:
        return [getattr(owner, name) for owner, name in self._places]

    def _gather(self, shards: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """One exchange for each kind of parameter. Frozen ones must not get a gradient."""
        kinds = defaultdict(list)
        for shard in dict.fromkeys(shards):
            kinds[shard.dtype, shard.requires_grad].append(shard)
        whole = {}
        for same in kinds.values():
            flat = torch.cat(same)
            if flat.requires_grad:
                flat.register_hook(lambda gradient: gradient / self.world_size)
            if self._compute_dtype is not None and flat.is_floating_point():
                flat = flat.to(self._compute_dtype)
            rows = exchange.gather(self._replicas, flat).split([len(shard) for shard in same], 1)
            for shard, own in zip(same, rows, strict=True):
                whole[shard] = exchange.from_rows(own, _full_shape(shard) or ())
        return [whole[shard] for shard in shards]

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        gather = functools.partial(self._gather, self._shards())
        whole, get_again = gather(), None
        with contextlib.ExitStack() as scope:
            if self.reshard_after_forward and self.world_size > 1 and torch.is_grad_enabled():
                get_again = functools.cache(torch.no_grad()(gather))
                scope.enter_context(_gather_again_when_needed(whole, get_again))
            scope.enter_context(substituted(self._places, whole, get_again))
            return self._wrapped(*args, **kwargs)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        """Takes this replica's shard of a whole parameter."""
        super()._load_from_state_dict(state, prefix, *args)
        owners = {owner for owner, _ in self._places}
        for path, owner in self.named_modules(prefix=prefix[:-1], remove_duplicate=False):
            for name, shard in private.own_parameters(owner).items() if owner in owners else ():
                given = state.get(f"{path}.{name}")
                if shard is None or given is None or given.shape == shard.shape:
                    continue
                if tuple(given.shape) == _full_shape(shard):
                    state[f"{path}.{name}"] = exchange.as_rows(given, self.world_size)[self.rank]

    def clip_grad_norm_(
        self, max_norm: float, norm_type: float = 2.0, groups: group.Groups = None
    ) -> torch.Tensor:
        """Clips the joint norm of all replicas' shards of the gradients, and returns it."""
        replicas = group.group_of(groups) if groups else self._replicas
        return _shards.clip_joint_norm(replicas, list(self.parameters()), max_norm, norm_type)

    def no_sync(self) -> contextlib.AbstractContextManager[None]:
        """Gradients are exchanged inside it too. They add up in the shards, to the same sum."""
        return contextlib.nullcontext()

    def get_original_names_and_sharded_parameters(self) -> list[tuple[str, nn.Parameter]]:
        return [(original_name(name), shard) for name, shard in self.named_parameters()]

    def get_shard_metadata(self) -> dict[str, Any]:
        """What `consolidate_sharded_model_checkpoints` needs beside the `state_dict()`."""
        named = self.named_parameters(remove_duplicate=False)
        return {
            "version": METADATA_VERSION,
            "rank": self.rank,
            "world_size": self.world_size,
            "shapes": {name: _full_shape(shard) for name, shard in named},
        }
