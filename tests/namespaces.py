"""For tests that make network namespaces."""

import subprocess

from tests.conftest import program, require


def require_namespaces(*programs):
    for name in programs:
        program(name)
    trial = subprocess.run([program("unshare"), "--net", "true"], capture_output=True)
    require(not trial.returncode, "root, to make network namespaces")
