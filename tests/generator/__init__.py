"""Generates valid OpenCL C kernels, whose plain and instrumented results must be equal.

A kernel has no undefined behaviour and no race: indices are masked, signed integers do not overflow, divisors are not
zero, floats stay finite, and a work-item writes only its own element of a buffer, except by atomics that commute.
"""
