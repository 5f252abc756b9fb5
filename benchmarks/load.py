"""Load-tests a server that it starts on loopback: one client, then 32, each for a fixed time.

    python benchmarks/load.py --workdir=DIR [--seconds=60] [serve's flags]

Every request has a number of its own in it, which must come back in that reply's attention.
"""

import argparse
import itertools
import json
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def ask(url: str, number: int) -> bool:
    text = f"I have been worried about my job, and my case number is {number}"
    body = json.dumps({"messages": [{"role": "user", "content": text}]}).encode()
    with urllib.request.urlopen(f"{url}/v1/chat/completions", body, timeout=120) as response:
        words = json.load(response)["glhg"]["attention"]
    return words[-2]["text"] == str(number)  # The last entry is the end of the turn.


def resident_gb(pid: int) -> float:
    return round(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / 1e9, 2)


def load(url: str, pid: int, clients: int, seconds: float) -> dict[str, object]:
    """An HTTP error ends the benchmark."""
    numbers, begun, memory = itertools.count(), time.monotonic(), []

    def client() -> list[bool]:
        results = []
        while time.monotonic() < begun + seconds:
            results.append(ask(url, next(numbers)))
        return results

    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(client) for _ in range(clients)]
        for _ in range(4):
            time.sleep(seconds / 4)
            memory.append(resident_gb(pid))
    own = [result for future in running for result in future.result()]
    rate = round(len(own) / (time.monotonic() - begun), 2)
    return {
        "clients": clients,
        "replies": len(own),
        "wrong": own.count(False),
        "per_second": rate,
        "resident_gb": memory,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--seconds", type=float, default=60)
    args, flags = parser.parse_known_args()
    command = [sys.executable, "-m", "glhg_jax.serve", *flags, "--host=127.0.0.1", "--port=0", "--api-key="]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (server.stdout and (ready := server.stdout.readline())):
                sys.exit(1)
            for clients, seconds in ((1, args.seconds / 3), (32, args.seconds)):
                print(json.dumps(load(ready.split()[-1], server.pid, clients, seconds)), flush=True)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
