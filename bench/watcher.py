"""watcher.py URL

Loads the scheduler as an open dashboard and Prometheus would, by making their requests once a
second until it is killed. URL is the dashboard's.
"""

import json
import sys
import time
import urllib.request
from typing import Any

WINDOW = 60_000_000  # the microseconds that the timeline shows
COLUMNS = 700  # half the timeline's width in pixels


def main(url: str) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(query: str) -> Any:
        return json.load(direct.open(f"{url}api/{query}"))

    cursor = 0
    while True:
        start = int(ask("overview")["now"]) - WINDOW
        end = sys.maxsize
        while cursor < end:
            page = ask(f"timeline?from={start}&grain={WINDOW // COLUMNS}&cursor={cursor}")
            cursor, end = page["cursor"], min(end, page["count"])
        ask("links")
        direct.open(url.rsplit("/", 2)[0] + "/metrics").read()
        time.sleep(1)


if __name__ == "__main__":
    main(sys.argv[1])
