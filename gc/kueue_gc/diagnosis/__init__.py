"""The audit gathers each queue's figures and findings. It only reads, and never changes the cluster."""
