"""Reads and changes a live cluster. It holds the decoders, the inventory, the re-check, the Lease and the gate."""
