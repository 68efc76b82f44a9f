"""Kernels: arrays in, arrays out. The engine knows no names or frames."""
