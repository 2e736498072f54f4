"""What `import torch` runs wherever Lazuli is installed. It does not import `torch_xla`."""


def install() -> None:
    """Without a GPU, CUDA's autocast and scaler turn off, unless PyTorch finds a `torch_xla`.

    That exception is for tensors that obey CUDA's autocast, which ours do not. It would make
    programs fail that have never asked for us.
    """
    import torch

    torch.cuda.amp.common.amp_definitely_not_available = lambda: not torch.cuda.is_available()
