"""The loops that touch every byte or record, in Python compiled by numba.

Kernels know bytes and machine words. What a cell means is decided in `values/`.
"""
