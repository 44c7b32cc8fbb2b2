"""These tests run the recorder on a real SQLite store, without a cluster."""

from email.utils import formatdate
from types import SimpleNamespace
from unittest.mock import Mock

from kueue_gc.api.clock import ServerClock
from kueue_gc.api.errors import ApiError
from kueue_gc.api.lists import Lists
from kueue_gc.api.resources import Resource
from kueue_gc.api.watch import Watches
from kueue_gc.cluster.connection import Cluster
from kueue_gc.cluster.queries import Queries
from kueue_gc.config.load import load_settings
from kueue_gc.config.policy import to_policy
from kueue_gc.core.records import JOB
from kueue_gc.history.recording.events import Backlog
from kueue_gc.history.recording.recorder import Recorder, RecorderHooks
from kueue_gc.history.store.database import Database
from kueue_gc.history.store.writer import StoreWriter
from tests.history.simulated import KUEUE, raw
from tests.history.stores import START, sql
from tests.lab import objects

WORKLOADS = Resource(KUEUE, "v1beta2", "workloads", True)
JOBS = Resource("batch", "v1", "jobs", True)


class Process:
    """This stands for one run of a daemon. The test gives it what lists and watches bring, and it has no thread."""

    def __init__(self, path, now=START, capacity=1000, only=(), leader=True, watching=True, backlog=None, **config):
        self.path, self.now, self.written, self.leader = path, now, 0, leader
        store, existing = config.pop("store", None), config.pop("existing", ())
        cluster_uid, takes_over = config.pop("cluster_uid", "prod-uid"), config.pop("takes_over", True)
        self.wall_error = 0  # This machine's clock is this many seconds from the true time.
        history = {"url": str(path), "labels": config.pop("labels", []), "keep": "30d", **config.pop("history", {})}
        settings = load_settings(None, {}, {"history": history, "dryRun": False, **config})
        policy = to_policy(settings, only)
        self.queries = Queries(SimpleNamespace(resource=lambda kind: JOBS), policy)
        self.workloads, self.jobs = self.queries.workloads(WORKLOADS, ""), self.queries.owners(JOB, "")
        self.store = store or StoreWriter(Database(lambda: str(path), writer=True), None)
        self.clock = ServerClock(lambda: self.now + self.wall_error, lambda: self.now)
        self.set_clocks()
        self.namespaces = {}  # The API server gives these when it is asked by name.
        self.cluster_uid = cluster_uid  # With None, it may not be read.
        self.existing = {each.object["metadata"]["name"]: each.object for each in existing}
        client = SimpleNamespace(clock=self.clock, without_retries=lambda: client, read=self._read)
        discovery = SimpleNamespace(read_kueue=lambda kind, read: read(WORKLOADS))
        self.source = Mock(Watches, peek=Mock(return_value={})) if watching else Lists(client)
        hooks = RecorderHooks(lambda cluster: {}, lambda: self.leader, self._count, lambda: None)
        self.backlog = Backlog(capacity) if backlog is None else backlog
        cluster = Cluster(client, discovery, self.source)
        self.recorder = Recorder(lambda: self.store, settings, policy, cluster, hooks, self.backlog, takes_over)
        self.handler = self.recorder.handler
        self.recorder.listen()

    def _read(self, request, shape):
        *_, kind, name = request.target.path.split("/")
        if kind == "workloads":
            if name not in self.existing:
                raise ApiError("not found", 404, about=name)
            return raw(self.existing[name])
        if name != "kube-system":
            return self.read_namespace(name)
        if self.cluster_uid is None:
            raise ApiError("forbidden", 403)
        return raw({"metadata": {"name": name, "uid": self.cluster_uid}})

    def lists_if_asked(self, *workloads):
        """Lets the recorder act on a request to list again, and says whether it did."""
        self.source.list_again.reset_mock()
        self.recorder.subscription.step(self.now, store_works=not self.recorder.failure)
        if self.source.list_again.called:
            self.lists(*workloads)
        return self.source.list_again.called

    def set_clocks(self, wall=0, server=0):
        self.wall_error = wall
        self.clock.observe(formatdate(self.now + server, usegmt=True))

    def read_namespace(self, name):
        return raw(objects.namespace(name, labels=self.namespaces.get(name, {})))

    def _count(self, records):
        self.written += records

    def lists(self, *found, query=None, complete=True):
        query = query or self.workloads
        self.handler.list_began(query)
        for each in found:
            self.handler.saw(query, raw(getattr(each, "object", each)))
        if complete:
            self.handler.list_ended(query)
        self.recorder.commit()

    def watches(self, workload, since=-1, deleted=False):
        for at, obj in workload.versions[since:]:
            self.now = max(self.now, at)
            (self.handler.deleted if deleted else self.handler.saw)(self.workloads, raw(obj))
        self.recorder.commit()

    def until(self, seconds):
        self.now = START + seconds
        self.recorder.commit()

    def record(self, workload):
        return self.store.load([workload.uid]).get(workload.uid)

    def lists_without_commit(self, *workloads):
        self.handler.list_began(self.workloads)
        for each in workloads:
            self.handler.saw(self.workloads, raw(each.object))
        self.handler.list_ended(self.workloads)

    def break_store(self):
        sql(self.path, "alter table runs rename to away")

    def fix_store(self):
        sql(self.path, "alter table away rename to runs")

    def periods(self):
        rows = sql(self.path, "select started_at, ended_at from recordings order by 1")
        return [(since - START, until - START) for since, until in rows]


def job_of(workload, state="succeeded", **options):
    job = objects.job("ml", "job", state, **options)
    job["metadata"]["uid"] = workload.job_uid
    return job


def before_next_save(process, happen):
    def save(*arguments):
        del process.store.save
        happen()
        return process.store.save(*arguments)

    process.store.save = save
