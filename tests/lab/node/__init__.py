"""A cluster of one real node: containerd, a kubelet, the scheduler, the default controllers and Kueue.

    with node_lab() as node:
        job = node.submit_job(node.kueue.tenant(), "train", "sleep 5")
        node.kueue.wait_condition(job, "Complete")

It needs root, and a Debian machine with buildah. It writes only to the lab's cache and to folders that it removes.

    cluster  node_lab, and the Node that it gives
    sandbox  the namespaces that containerd and the kubelet are confined to
    images   builds images with buildah
"""
