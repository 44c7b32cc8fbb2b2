"""This module lists a crowded namespace's pods from the API server's cache, as freshly as a plain list would.

An older API server, or one on an older etcd, answers a plain list by decoding every pod of the namespace from etcd. So
we do what a newer one does by itself: ask for the current version, and then for a list from the cache that is not older
than that. The server holds that list back until its cache has caught up, and refuses it after three seconds. While no
pod changes, the cache catches up only when etcd reports its progress, which clusters commonly set to every five.
"""

from collections.abc import Mapping

from kueue_gc.api.errors import ApiError, TooLargeError
from kueue_gc.api.lists import Lists
from kueue_gc.api.query import Query
from kueue_gc.core.records import Owner

CROWDED = 1000  # With fewer pods than this, a plain list costs too little to be worth a wait.
_ATTEMPTS = 2


class CrowdedPods:
    """Serves one sweep. Workers share `_cache_keeps_up` without a lock, which the GIL makes safe."""

    def __init__(self, lists: Lists) -> None:
        self._lists = lists
        self._cache_keeps_up = True

    def read(self, *queries: Query[Owner]) -> list[Mapping[str, Owner]] | None:
        """Answers queries for the pods of one namespace, or returns None if they should be plain lists."""
        for _ in range(_ATTEMPTS if self._cache_keeps_up else 0):
            version, count = self._lists.peek(queries[0])
            if count < CROWDED:
                return None
            try:
                return [self._lists.read_cached(query, version) for query in queries]
            except TooLargeError:
                return None
            except ApiError as error:
                if not error.is_cache_behind:
                    raise
        self._cache_keeps_up = False
        return None
