"""StableHLO's portable artifacts, the one form of it that later compilers promise to read.

jaxlib is used for StableHLO's own library, which no other wheel ships. JAX is not.
"""

from typing import Any

# The oldest that has every instruction we use, so that old compilers can read it too.
_VERSION = "1.4.0"
_WITHOUT_CHLO = "builtin.module(func.func(chlo-legalize-to-stablehlo,shape-legalize-to-stablehlo))"


def _context() -> Any:
    from jaxlib.mlir import ir
    from jaxlib.mlir._mlir_libs import _jax_mlir_ext
    from jaxlib.mlir.dialects import chlo, stablehlo

    registry, context = ir.DialectRegistry(), ir.Context()
    _jax_mlir_ext.register_dialects(registry)  # `func` is among those
    context.append_dialect_registry(registry)
    context.load_all_available_dialects()
    context.enable_multithreading(False)
    stablehlo.register_dialect(context)
    chlo.register_dialect(context)
    stablehlo.register_stablehlo_passes()
    return context


def from_text(text: str) -> bytes:
    from jaxlib.mlir import ir, passmanager
    from jaxlib.mlir.dialects import stablehlo

    with _context():
        module = ir.Module.parse(text)
        passmanager.PassManager.parse(_WITHOUT_CHLO).run(module.operation)
        return bytes(stablehlo.serialize_portable_artifact(module, _VERSION))


def to_text(artifact: bytes) -> str:
    """Raises ValueError if it is none."""
    from jaxlib.mlir.dialects import stablehlo

    return str(stablehlo.deserialize_portable_artifact(_context(), artifact))
