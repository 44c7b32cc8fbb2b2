"""A throwaway Kubernetes control plane for the tests, the demo and the benchmarks.

It runs the real programs as plain processes on 127.0.0.1, with no root, Docker or cluster, and
removes everything afterwards. It never imports the product, so it can be used to judge it.

    control_plane  Lab: etcd, kube-apiserver and, if asked for, kube-controller-manager
    api            the tests' own client, on plain dicts
    objects        believable Jobs, Workloads and Pods, for Lab.load
    queues         queues, checks and Leases with the status that Kueue would give them
    crds           small stand-ins for Kueue's CRDs and for other operators'
    kueue          real Kueue on a Lab, and what a user or a kubelet would do there
    node           a real kubelet, scheduler and Kueue, in namespaces of their own; it needs root
    proxy          records requests, and stages races and faults
    product        runs the installed kueue-gc command
    web            a stand-in for Slack, or for Kueue's metrics endpoint
    tools          installs the programs on first use
"""
