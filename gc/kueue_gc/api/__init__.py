"""This package logs in to the API server, and discovers, lists and watches objects. It knows nothing of Workloads."""
