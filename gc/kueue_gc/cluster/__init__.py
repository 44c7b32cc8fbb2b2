"""All that speaks to Kubernetes. It reads evidence and carries out writes, and decides nothing.

Every write is in `gate`.
"""
