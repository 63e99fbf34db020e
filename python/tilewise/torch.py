"""Importing this defines `torch.ops.tilewise`, which a saved program needs before it is loaded."""

from tilewise._frameworks import _torch_library  # noqa: F401
