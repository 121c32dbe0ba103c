"""The native side: C kernels, the choice among their builds, threads, and the executor."""
