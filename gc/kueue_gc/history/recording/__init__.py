"""This package follows a cluster and writes the records of its Workloads to a store. Start at recorder.py.

With history off only service.py and deletes.py are imported, which spares the memory of the store's libraries.
"""
