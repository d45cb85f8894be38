"""watcher.py URL: asks the scheduler for all that an open dashboard and Prometheus do, for ever."""

import json
import sys
import time
import urllib.request
from typing import Any

WINDOW, COLUMNS = 60_000_000, 700  # the timeline's microseconds, and half its pixels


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
