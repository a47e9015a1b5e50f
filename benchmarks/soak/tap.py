"""Stands between a client and the command in its arguments, and times pings of its own on the same two pipes.

A soak's client has dozens of busy threads. A ping timed there would mostly measure that program's own delays.
The client starts the pings with a `tap/start` request, and the answer to `tap/stop` has their times.
"""

import json
import queue
import subprocess
import sys
import threading
import time

PAUSE_SECONDS = 0.01
PING_ID = "tap-ping"
# Our own lines are shorter than this, so no large message is searched.
SMALL = 1000


class Tap:
    def __init__(self, argv):
        self._process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=2**20)
        self._writing, self._answered, self._stopped = threading.Lock(), threading.Semaphore(0), threading.Event()
        self._for_client, self._milliseconds = queue.SimpleQueue(), []

    def run(self):
        for work in (self._from_client, self._from_proxy):
            threading.Thread(target=work, daemon=True).start()
        while line := self._for_client.get():
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()
        return self._process.wait()

    def _from_client(self):
        for line in open(0, "rb", 2**20):  # noqa: SIM115
            if len(line) < SMALL and b'"tap/' in line:
                self._obey(json.loads(line))
            else:
                self._send(line)
        self._process.stdin.close()

    def _from_proxy(self):
        for line in self._process.stdout:
            if len(line) < SMALL and PING_ID.encode() in line:
                self._answered.release()
            else:
                self._for_client.put(line)
        self._for_client.put(b"")

    def _obey(self, request):
        if request["method"] == "tap/start":
            self._pinger = threading.Thread(target=self._ping, args=(request["params"],), daemon=True)
            self._pinger.start()
        else:
            self._stopped.set()
            self._pinger.join()
        self._for_client.put(_line(id=request["id"], result={"milliseconds": self._milliseconds}))

    def _ping(self, params):
        """A time runs from before the write, so it includes the wait behind a large input."""
        while not self._stopped.wait(PAUSE_SECONDS):
            started = time.perf_counter()
            self._send(_line(id=PING_ID, method="ping", params=params))
            self._answered.acquire()
            self._milliseconds.append((time.perf_counter() - started) * 1000)

    def _send(self, line):
        with self._writing:
            self._process.stdin.write(line)
            self._process.stdin.flush()


def _line(**message):
    return json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"


if __name__ == "__main__":
    sys.exit(Tap(sys.argv[1:]).run())
