"""The least that a checked delete can cost: read the owner, and delete. Its argument is a JSON file that says what."""

import json
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPSConnection
from pathlib import Path

task = json.loads(Path(sys.argv[1]).read_text())
deletes, headers = iter(task["deletes"]), {"Authorization": f"Bearer {task['token']}"}
tls = ssl.create_default_context(cafile=task["ca_file"])


def work(_):
    with closing(HTTPSConnection("127.0.0.1", task["port"], context=tls)) as connection:
        for requests in deletes:
            for method, path in requests:
                connection.request(method, path, headers=headers)
                response = connection.getresponse()
                assert response.status == 200, response.read()
                response.read()


with ThreadPoolExecutor(task["workers"]) as pool:
    list(pool.map(work, range(task["workers"])))
