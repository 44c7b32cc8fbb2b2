"""`kueue-gc serve` offers history as an aggregated Kubernetes API. It writes neither to the store nor to the cluster.

A request passes through these steps, each in the module of that name:

1. `front_proxy` says who asks. It believes the headers only if the connection is the API server's.
2. `turns` makes the query wait until its tenant, and then a thread, is free.
3. `access` asks the API server whether that user may, and works out which records they may see.
4. `records` or `usages` reads just those from the store.

`routes` joins the steps, and answers discovery and the probes without any of the last three. `server` runs the process.
"""
