"""Stand-ins for the names of PyTorch/XLA that are not implemented here.

Libraries import such names whenever `torch_xla` is installed, even for a run on the CPU. So the
import succeeds, and the first use raises with the reason.
"""

import functools
import sys
from fnmatch import fnmatchcase
from types import ModuleType
from typing import NoReturn

from torch_xla._core import imports
from torch_xla._core.names import NAMES

_INTERNAL = "It is a helper of PyTorch/XLA's own, with no counterpart here."
_JAX = "It rests on JAX."
_PALLAS = "It rests on JAX's Pallas kernels for TPUs. Use PyTorch's own operators."
_BUILDER = "It exposes XLA's C++ builder, which is not linked here. Use torch.library.custom_op."
_QUANTIZED = "The device has no quantized tensors or operators."
_MARKERS = "Exported StableHLO carries no composites, markers or custom calls."
_DYNAMIC = "Exported programs have fixed shapes."
_POINT_TO_POINT = "Use xm.collective_permute."
_TENSORFLOW = "There is no bridge to TensorFlow. Export StableHLO instead."

# The first pattern that fits a missing name gives the reason.
_REASONS = {
    "core.xla_builder.*[jJ]ax*": _JAX,
    "core.xla_builder.*": _BUILDER,
    "core.xla_op_registry.*": _BUILDER,
    "core.xla_model.*_bucketized*": "Use the plain collective, which takes a list of tensors.",
    "core.xla_model.send": _POINT_TO_POINT,
    "core.xla_model.recv": _POINT_TO_POINT,
    "core.functions.*": "Build it from all_reduce and all_gather, which have gradients.",
    "runtime.runtime_device_attributes": "Use global_runtime_device_attributes.",
    "experimental.plugins.*": "The entry point that PJRT_DEVICE names is found by itself.",
    "debug.frame_parser_util.*": "PT_XLA_DEBUG_LEVEL prints the frames itself.",
    "debug.graph_saver.*": "Set XLA_SAVE_TENSORS_FILE, or call xm.get_stablehlo.",
    "debug.metrics_compare_utils.*": "Read the figures with metric_data and counter_value.",
    "debug.metrics_saver.*": "Set XLA_METRICS_FILE, or call metrics_report.",
    "*.annotate_custom_sharding": "Use mark_sharding_with_gradients, which marks a copy.",
    "*.auto_policy": "Shardings are not searched for. Mark the parameters.",
    "distributed.*[lL]inear": "Use nn.Linear as it is.",
    "experimental.assume_pure.*": _JAX,
    "experimental.custom_kernel.*": _PALLAS,
    "experimental.pallas_kernels.*": _PALLAS,
    "experimental.splash_attention.*": _PALLAS,
    "experimental.gradient_accumulation.*": "Accumulate in a Python loop, and sync in each pass.",
    "experimental.mark_pattern_utils.*": _MARKERS,
    "experimental.stablehlo_custom_call.*": _MARKERS,
    "experimental.xla_marker.*": _MARKERS,
    "experimental.xla_mlir_debuginfo.*": _MARKERS,
    "experimental.*quantized*": _QUANTIZED,
    "experimental.unbounded_dynamism_export.*": _DYNAMIC,
    "experimental.xla_dynamic_reshape_ops.*": _DYNAMIC,
    "tf_saved_model_integration.*": _TENSORFLOW,
    "utils.stablehlo_test_utils.*": _TENSORFLOW,
    "utils.buffer_donor_context.*": "Buffers are donated whenever that is safe.",
    "*.shard_as": _JAX,
    "*": _INTERNAL,
}


class _NoSuchMember(NotImplementedError, AttributeError):
    """Tools that look around with `hasattr` go on."""


class _Refusing(type):
    def __getattr__(cls, name: str) -> NoReturn:
        raise _NoSuchMember(cls._refusal)


class Unsupported(metaclass=_Refusing):
    """The base of the stand-ins, which are classes so that they can also be derived from."""

    reason: str
    _refusal = "This is only a base class."

    def __new__(cls, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(cls._refusal)


def _stand_in(module: ModuleType, name: str) -> type[Unsupported]:
    full_name = f"{module.__name__}.{name}"
    key = full_name.removeprefix("torch_xla.")
    reason = next(reason for pattern, reason in _REASONS.items() if fnmatchcase(key, pattern))
    refusal = f"{full_name} is not supported. {reason}"
    members = {"__module__": module.__name__, "_refusal": refusal, "reason": reason}
    return type(name, (Unsupported,), members)


def _complete(names: str, module: ModuleType) -> None:
    """A module that has no file here gets its names from its package, as far as that has them."""
    package = (
        None if hasattr(module, "__file__") else sys.modules[module.__name__.rpartition(".")[0]]
    )
    for name in names.split():
        if not hasattr(module, name):
            found = getattr(package, name, None)
            setattr(module, name, found if callable(found) else _stand_in(module, name))


def install() -> None:
    for module, names in NAMES.items():
        if module:
            complete = functools.partial(_complete, names)
            imports.after_import(f"torch_xla.{module}", complete, or_empty=True)
