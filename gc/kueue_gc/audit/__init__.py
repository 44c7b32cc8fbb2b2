"""Gathers each queue's figures and findings. It only reads, and never changes the cluster."""
