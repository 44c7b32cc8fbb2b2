"""Turns the JSON of Workloads, owners, pods and Namespaces into the records of `core`."""
