"""The short-range force on NVIDIA GPUs. It needs the extra 'cuda'."""
