"""Builds Jobs, Workloads and Pods as a cluster with Kueue would hold them, for Lab.load.

    train = job("team-a", "train", "running")
    lab.load(train, workload(train, finished=3600, reason="FailedToStart"), pod_of(train))
    lab.load(finished_job("team-a", f"run-{n}", ago=86400) for n in range(10_000))

Each is a plain dict with a UID of its own; change it as you like before loading it. A time is a
number of seconds ago, an aware datetime, or text that is used as it is. Leave an owner out of the
load to make an orphan.
"""

import uuid
from datetime import UTC, datetime, timedelta

from tests.lab.managed_fields import with_managed_fields
from tests.lab.tools import KUEUE_MINOR

KUEUE = "kueue.x-k8s.io"
KUEUE_API = f"{KUEUE}/{'v1beta2' if KUEUE_MINOR >= 15 else 'v1beta1'}"
FINALIZER = f"{KUEUE}/resource-in-use"
REQUESTS = {"cpu": "1", "memory": "1Gi"}
_RUN_TIME = 60


def timestamp(when=0):
    if isinstance(when, str):
        return when
    if not isinstance(when, datetime):
        when = datetime.now(UTC) - timedelta(seconds=when)
    return when.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def metadata(namespace, name, *, created=0, labels=None, annotations=None, owners=(), finalizers=(), terminating=None):
    """Every builder takes these keywords. `terminating` is when it was deleted; `owners` are objects."""
    fields = {
        "namespace": namespace,
        "name": name,
        "uid": str(uuid.uuid4()),
        "generation": 1,
        "creationTimestamp": timestamp(created),
        "labels": dict(labels or {}),
        "annotations": dict(annotations or {}),
        "ownerReferences": [owner_reference(owner, controller=len(owners) == 1) for owner in owners],
        "finalizers": list(finalizers),
    }
    fields = {key: value for key, value in fields.items() if value}
    if terminating is not None:
        fields |= {"deletionTimestamp": timestamp(terminating), "deletionGracePeriodSeconds": 0}
    return fields


def owner_reference(owner, controller=True):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    return reference | ({"controller": True, "blockOwnerDeletion": True} if controller else {})


def status_condition(type_, status=True, reason=None, at=0, message=""):
    return {
        "type": type_,
        "status": str(status),
        "reason": reason or type_,
        "message": message,
        "lastTransitionTime": timestamp(at),
    }


def custom(api_version, kind, namespace, name, *, spec=None, status=None, **meta):
    """An object of any kind, such as an owner on a stand-in CRD."""
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": metadata(namespace, name, **meta),
        "spec": spec or {},
        "status": status or {},
    }


def namespace(name, *, labels=None, **meta):
    labels = {"kubernetes.io/metadata.name": name, **(labels or {})}
    spec, status = {"finalizers": ["kubernetes"]}, {"phase": "Active"}
    return custom("v1", "Namespace", None, name, spec=spec, status=status, labels=labels, **meta)


def pod_spec(requests=REQUESTS):
    container = {
        "name": "main",
        "image": "busybox",
        "imagePullPolicy": "Always",
        "command": ["true"],
        "resources": {"requests": dict(requests)},
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
    }
    # An extended resource, such as a GPU, is valid only with an equal limit.
    if limits := {name: amount for name, amount in requests.items() if "/" in name}:
        container["resources"]["limits"] = limits
    return {
        "containers": [container],
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Never",
        "schedulerName": "default-scheduler",
        "securityContext": {},
        "terminationGracePeriodSeconds": 30,
    }


def cron_job(namespace, name, schedule="0 * * * *", **meta):
    """A suspended CronJob, to pass to job(cronjob=...)."""
    template = {"spec": {"template": {"spec": pod_spec()}}}
    spec = {"schedule": schedule, "suspend": True, "jobTemplate": template}
    return custom("batch/v1", "CronJob", namespace, name, spec=spec, **meta)


def job(namespace, name, state="succeeded", *, finished=0, cronjob=None, queue="main", requests=REQUESTS, **meta):
    """A Job that is "succeeded", "failed", "running" or "suspended". `cronjob` is one, or just a name."""
    meta.setdefault("created", _before(finished))
    meta["labels"] = {f"{KUEUE}/queue-name": queue, **(meta.get("labels") or {})}
    if cronjob:
        meta["owners"] = [cron_job(namespace, cronjob) if isinstance(cronjob, str) else cronjob]
    built = custom("batch/v1", "Job", namespace, name, **meta)
    uid = built["metadata"]["uid"]
    identity = {"controller-uid": uid, "job-name": name}
    labels = identity | {f"batch.kubernetes.io/{key}": value for key, value in identity.items()}
    built["spec"] = {
        "backoffLimit": 0,
        "completionMode": "NonIndexed",
        "completions": 1,
        "manualSelector": False,
        "parallelism": 1,
        "podReplacementPolicy": "TerminatingOrFailed",
        "selector": {"matchLabels": {"batch.kubernetes.io/controller-uid": uid}},
        "suspend": state == "suspended",
        "template": {
            "metadata": {"labels": labels, "annotations": {f"{KUEUE}/workload": workload_name(built)}},
            "spec": pod_spec(requests),
        },
    }
    built["status"] = _job_status(state, timestamp(meta["created"]), timestamp(finished))
    return with_managed_fields(built, "kubectl-create", "kube-controller-manager")


def _job_status(state, started, finished):
    idle = {"ready": 0, "terminating": 0, "uncountedTerminatedPods": {}}
    if state == "suspended":
        return idle | {"conditions": [status_condition("Suspended", True, "JobSuspended", started)]}
    types, reason, counts = {
        "running": ((), None, {"active": 1, "ready": 1}),
        "failed": (("FailureTarget", "Failed"), "BackoffLimitExceeded", {"failed": 1}),
        "succeeded": (
            ("SuccessCriteriaMet", "Complete"),
            "CompletionsReached",
            {"succeeded": 1, "completionTime": finished},
        ),
    }[state]
    conditions = [status_condition("Suspended", False, "JobResumed", started, "Job resumed")]
    conditions += [status_condition(type_, True, reason, finished) for type_ in types]
    return idle | counts | {"startTime": started, "conditions": conditions}


def workload_name(owner):
    """The name that workload(owner) gets."""
    stem = f"{owner['kind'].lower()}-{owner['metadata']['name']}"
    return f"{stem[:247]}-{owner['metadata']['uid'][:5]}"


def workload(
    owner=None,
    *,
    namespace=None,
    name=None,
    finished=None,
    reason="Succeeded",
    admitted=True,
    pending=False,
    deactivated=False,
    finalizer=None,
    job_uid_only=False,
    queue="main",
    cluster_queue="general",
    requests=REQUESTS,
    count=1,
    conditions=(),
    **meta,
):
    """The Workload of an owner of any kind; or, with `namespace` and `name`, one made by hand.

    It is admitted and running unless it is `pending`, `deactivated`, or `finished` (a time) for `reason`.

    admitted      a time, if not when it was created; False for one that never was
    finalizer     whether it has Kueue's; by default, as long as it is unfinished or terminating
    job_uid_only  no ownerReferences, as `kubectl delete --cascade=orphan` leaves it
    conditions    more of them (see status_condition), in place of any of the same type
    """
    meta.setdefault("created", _before(finished or 0))
    if owner:
        namespace, name = namespace or owner["metadata"]["namespace"], name or workload_name(owner)
        meta["labels"] = {f"{KUEUE}/job-uid": owner["metadata"]["uid"], **(meta.get("labels") or {})}
        meta.setdefault("owners", [] if job_uid_only else [owner])
    if finalizer is None:
        finalizer = finished is None or meta.get("terminating") is not None
    meta["finalizers"] = [*([FINALIZER] if finalizer else []), *meta.get("finalizers", ())]

    at = meta["created"] if isinstance(admitted, bool) else admitted
    status = {}
    if deactivated:
        states = [
            status_condition("QuotaReserved", False, "Pending", at, "The workload is deactivated"),
            status_condition("Evicted", True, "Deactivated", at, "The workload is deactivated"),
            status_condition("Admitted", False, "NoReservation", at, "The workload has no reservation"),
            status_condition("Requeued", False, "Deactivated", at, "The workload is deactivated"),
        ]
    elif pending or admitted is False:
        states = [status_condition("QuotaReserved", False, "Pending", at, "insufficient unused quota")]
    else:
        states = [
            status_condition("QuotaReserved", at=at, message=f"Quota reserved in {cluster_queue}"),
            status_condition("Admitted", at=at, message="The workload is admitted"),
            status_condition("PodsReady", True, "Started", at, "All pods reached readiness"),
        ]
        assignment = {
            "name": "main",
            "count": count,
            "flavors": dict.fromkeys(requests, "default"),
            "resourceUsage": {resource: _times(amount, count) for resource, amount in requests.items()},
        }
        status["admission"] = {"clusterQueue": cluster_queue, "podSetAssignments": [assignment]}
    if finished is not None:
        states.append(status_condition("Finished", True, reason, finished, "The job has ended"))
    by_type = {state["type"]: {"observedGeneration": 1, **state} for state in (*states, *conditions)}
    status["conditions"] = list(by_type.values())

    pod_set = {
        "name": "main",
        "count": count,
        "template": {"metadata": {"labels": {"app": name[:40].rstrip("-.")}}, "spec": pod_spec(requests)},
        "topologyRequest": {"podIndexLabel": "batch.kubernetes.io/job-completion-index"},
    }
    spec = {"active": not deactivated, "podSets": [pod_set], "priority": 0, "queueName": queue}
    built = custom(KUEUE_API, "Workload", namespace, name, spec=spec, status=status, **meta)
    return with_managed_fields(built, "kueue", "kueue-admission", "kueue-job-controller")


def finished_job(namespace, name, ago=0, *, failed=False, queue="main", cluster_queue="general", **options):
    """A Job and its Workload, finished `ago`. The options, such as labels= and cronjob=, are the Job's."""
    owner = job(namespace, name, "failed" if failed else "succeeded", finished=ago, queue=queue, **options)
    return owner, workload(
        owner,
        created=owner["metadata"]["creationTimestamp"],
        finished=ago,
        reason="Failed" if failed else "Succeeded",
        queue=queue,
        cluster_queue=cluster_queue,
        requests=options.get("requests", REQUESTS),
    )


def pod(namespace, name, phase="Running", **meta):
    built = custom("v1", "Pod", namespace, name, spec=pod_spec(), status={"phase": phase}, **meta)
    return with_managed_fields(built, "kube-controller-manager", "kubelet")


def pod_of(job, phase="Running", **meta):
    """A Job's pod, with the labels and the annotation that name the Job and its Workload."""
    name = f"{job['metadata']['name']}-{uuid.uuid4().hex[:5]}"
    meta = {"owners": [job], **job["spec"]["template"]["metadata"], **meta}
    return pod(job["metadata"]["namespace"], name, phase, **meta)


def pod_group(namespace, name, phases=("Succeeded", "Succeeded"), *, pod_annotations=None, **options):
    """A list of pods in these phases, and their group's Workload, to which the options go."""
    labels = {f"{KUEUE}/pod-group-name": name, f"{KUEUE}/managed": "true"}
    labels[f"{KUEUE}/queue-name"] = options.get("queue", "main")
    annotations = {f"{KUEUE}/pod-group-total-count": str(len(phases)), f"{KUEUE}/workload": name}
    pods = [
        pod(namespace, f"{name}-{n}", phase, labels=labels, annotations=annotations | (pod_annotations or {}))
        for n, phase in enumerate(phases)
    ]
    options["annotations"] = {f"{KUEUE}/is-group-workload": "true", **(options.get("annotations") or {})}
    group = workload(namespace=namespace, name=name, count=len(pods), owners=pods, **options)
    group["metadata"]["ownerReferences"] = [owner_reference(each, controller=False) for each in pods]
    return pods, group


def resource_flavor(name="default"):
    return {"apiVersion": KUEUE_API, "kind": "ResourceFlavor", "metadata": {"name": name}}


def cluster_queue(name, quota=None, **spec):
    """For api.apply, as are resource_flavor and local_queue. More keywords go into its spec."""
    quota = quota or {"cpu": "1000", "memory": "1000Gi"}
    resources = [{"name": resource, "nominalQuota": str(amount)} for resource, amount in quota.items()]
    group = {"coveredResources": list(quota), "flavors": [{"name": "default", "resources": resources}]}
    spec = {"namespaceSelector": {}, "resourceGroups": [group], **spec}
    return {"apiVersion": KUEUE_API, "kind": "ClusterQueue", "metadata": {"name": name}, "spec": spec}


def local_queue(namespace, name="main", cluster_queue="general", **spec):
    return {
        "apiVersion": KUEUE_API,
        "kind": "LocalQueue",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"clusterQueue": cluster_queue, **spec},
    }


def _before(when):
    """When something that finished at this time was created."""
    try:
        return datetime.fromisoformat(timestamp(when)) - timedelta(seconds=_RUN_TIME)
    except ValueError:  # a test of unreadable times
        return _RUN_TIME


def _times(quantity, count):
    number = str(quantity).rstrip("mkKMGTi")
    return f"{float(number) * count:.15g}{str(quantity).removeprefix(number)}"
