"""The versions of PyTorch that Lazuli works with. The build reads this file too."""

VERSIONS = ("2.11", "2.12", "2.13", "2.14")


def minor_version(version: str) -> str:
    """Patch releases and CUDA builds share a binary interface, and so an extension module."""
    minor = ".".join(version.split(".")[:2])
    if minor not in VERSIONS:
        raise ImportError(
            f"torch_xla works with PyTorch {VERSIONS[0]} to {VERSIONS[-1]}, "
            f"but PyTorch {version} is installed."
        )
    return minor
