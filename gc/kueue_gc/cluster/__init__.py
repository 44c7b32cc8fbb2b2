"""Workloads and owners on a live cluster: decoding, inventory, the re-check, the Lease and the write gate."""
