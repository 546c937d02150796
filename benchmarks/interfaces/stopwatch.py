"""Run a command, and print its CPU seconds, wall seconds and peak megabytes.

This is a process of its own, since Linux counts a parent's memory in its child's peak.
"""

import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    began = time.perf_counter()
    status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
    wall, used = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    print(used.ru_utime + used.ru_stime, wall, used.ru_maxrss * 1024 / 1e6)
    sys.exit(status)
