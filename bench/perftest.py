"""perftest.py UCX_PERFTEST host|cuda BYTES...

Times active messages between two processes with ucx_perftest, one at a time, with UCX set up as
Treadle sets it up. Its server listens on every interface, so run this under bench/isolated.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import print_times

PORT = 13337
REPEATS = 5
SETTINGS = {
    "UCX_CMA_MEMORY_INVALIDATE": "y",
    "UCX_MM_ERROR_HANDLING": "y",
    "UCX_RNDV_PIPELINE_ERROR_HANDLING": "y",
    "UCX_TCP_TX_SEG_SIZE": "1M",
    "UCX_TCP_RX_SEG_SIZE": "1M",
}


def is_listening() -> bool:
    """Tell whether a socket is bound to PORT and in the state LISTEN, which is 0A."""
    return f":{PORT:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()


def main(program: str, memory: str, *sizes: str) -> None:
    with tempfile.NamedTemporaryFile("w") as batch:
        for size in sizes:
            count = min(max(10**9 // int(size), 2), 1000)
            batch.write(f"size{size} -s {size} -n {count} -w 2\n" * (1 + REPEATS))
        batch.flush()
        command = [program, "-p", str(PORT), "-b", batch.name, "-t", "ucp_am_bw", "-m", memory]
        # One message at a time, with error handling; print only the final figures, as CSV.
        command += ["-O", "1", "-e", "-f", "-v"]
        environment = SETTINGS | os.environ
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as server:
            try:
                while server.poll() is None and not is_listening():
                    time.sleep(0.01)
                table = subprocess.check_output([*command, "127.0.0.1"], env=environment, text=True)
            finally:
                server.kill()

    rows = [line.split(",") for line in table.splitlines()]
    for size in sizes:
        # Column 4 is the overall time for one message, in microseconds.
        seconds = [float(row[4]) / 1e6 for row in rows if row[0] == f"size{size}"]
        print_times(f"floor, ucx_perftest, {size} bytes", seconds, int(size) / 1e9, "GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
