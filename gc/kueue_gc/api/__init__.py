"""HTTP and Kubernetes plumbing that knows nothing of Workloads: credentials, client, discovery, list and watch."""
