"""A loopback server that replays pages of one Job and its Workload under ever new names.

It stands in for an API server that would need more memory or time than the machine has. It is good
for measuring the product's memory, and for nothing else.
"""

import gzip
import json
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

from tests.lab.objects import KUEUE, KUEUE_API, namespace
from tests.tools.bench.backlog import NAMESPACES, pair

_KINDS = {"batch/v1": ["Job"], KUEUE_API: ["Workload", "ClusterQueue", "LocalQueue", "AdmissionCheck"]}


def _discovery(path):
    if path == "/apis":
        versions = (("batch", "v1"), (KUEUE, "v1beta2"))
        return {"groups": [{"name": name, "versions": [{"version": version}]} for name, version in versions]}
    if kinds := _KINDS.get(path.removeprefix("/apis/")):
        return {"resources": [{"name": f"{kind.lower()}s", "kind": kind, "namespaced": True} for kind in kinds]}
    return None


def _items(plural, size):
    """How many there are, and a function from a number to the JSON of one."""
    if plural == "namespaces":
        return len(NAMESPACES), lambda n: json.dumps(namespace(NAMESPACES[n]))
    if plural not in ("jobs", "workloads"):
        return 0, None
    job, workload = _PAIR
    text = _TEXT[plural]

    def item(n):
        return (
            text.replace(job["metadata"]["uid"], f"{n:036}")
            .replace(workload["metadata"]["uid"], f"w{n:035}")
            .replace("run-000000", f"run-{n:06}")
            .replace(NAMESPACES[0], NAMESPACES[n % len(NAMESPACES)])
            .replace('"metadata": {', f'"metadata": {{"resourceVersion": "{10**8 + n}", ', 1)
        )

    return size, item


_PAIR = pair(0)
_TEXT = dict(zip(("jobs", "workloads"), map(json.dumps, _PAIR), strict=True))


@contextmanager
def replayed(size):
    """Gives a kubeconfig."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path, _, query = self.path.partition("?")
            query, name = dict(parse_qsl(query)), path.rpartition("/")[2]
            if "watch" in query:
                self._answer(200, "")
                time.sleep(int(query["timeoutSeconds"]))
            elif "limit" in query:
                count, item = _items(name, size)
                start = int(query.get("continue", 0))
                stop = min(start + int(query["limit"]), count)
                metadata = json.dumps({"resourceVersion": "1", "continue": str(stop) if stop < count else ""})
                self._answer(200, f'{{"metadata": {metadata}, "items": [{",".join(map(item, range(start, stop)))}]}}')
            else:
                missing = {"kind": "Status", "details": {"name": name}}
                self._answer(200 if _discovery(path) else 404, json.dumps(_discovery(path) or missing))

        def _answer(self, status, text):
            self.send_response(status)
            if text:
                self.send_header("Content-Encoding", "gzip")
            self.end_headers()
            self.wfile.write(gzip.compress(text.encode(), 1) if text else b"")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        kubeconfig = {
            "current-context": "replay",
            "contexts": [{"name": "replay", "context": {"cluster": "replay"}}],
            "clusters": [{"name": "replay", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
        }
        Path(folder, "kubeconfig").write_text(json.dumps(kubeconfig))
        try:
            yield Path(folder, "kubeconfig")
        finally:
            server.shutdown()
