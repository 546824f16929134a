"""A particle-mesh run's loops for NVIDIA GPUs. CuPy has the arrays, and Numba the kernels.

It needs the extra 'cuda'.
"""
