"""History as an aggregated Kubernetes API. `kueue-gc serve` offers it, and writes neither to the store nor the cluster.

A query passes through these steps, each in the module of that name:

1. `connections` accepts the connection, in bounded memory.
2. `front_proxy` says who asks. It believes the headers only if the connection is the API server's.
3. `turns` makes the query wait until its tenant, and then a thread, is free.
4. `access` asks the API server whether that user may, and works out which records they may see.
5. `records` or `usages` reads just those from the store.

`routes` joins the steps, and answers discovery, OpenAPI and the probes without the last three. `server` runs the
process. The commands ask through `client`, and `protocol` has what the two ends agree on.
"""
