"""The hypotheses: ways in which kernels go wrong, each of which an output can confirm."""
