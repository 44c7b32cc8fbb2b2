"""A Lease with no server: it has a UID and a version, and refuses a write of any other."""

import copy
import itertools

from kueue_gc.api.errors import ApiError
from kueue_gc.cluster.lease import LeaseClient


class MemoryLease:
    namespace = name = "kueue-gc"
    __str__, blank, read_existing = LeaseClient.__str__, LeaseClient.blank, LeaseClient.read_existing

    def __init__(self):
        self.stored, self.saves, self.failure = None, 0, None
        self.before_save = lambda: None
        self._numbers = map(str, itertools.count(1))

    def without_retries(self):
        return self

    def read(self):
        if self.failure:
            raise self.failure
        return copy.deepcopy(self.stored)

    def save(self, lease):
        self.before_save()
        theirs = self.stored["metadata"] if self.stored else {"uid": next(self._numbers)}
        if lease["metadata"].get("resourceVersion") != theirs.get("resourceVersion"):
            raise ApiError("conflict", 409)
        self.stored = copy.deepcopy(lease)
        self.stored["metadata"] |= {"uid": theirs["uid"], "resourceVersion": next(self._numbers)}
        self.saves += 1

    @property
    def annotations(self):
        return self.stored["metadata"]["annotations"]

    def annotate(self, annotations):
        """Replaces them all, as somebody else would."""
        self.stored["metadata"] |= {"annotations": annotations, "resourceVersion": next(self._numbers)}
