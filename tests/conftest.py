import os
import shutil
import subprocess
import uuid
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.mock_kafka import MockKafka
from tests.records import size_bundle
from tests.site import Site

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def require(available, what):
    """Skip without `what`, except where everything must run."""
    if not available:
        (pytest.fail if os.environ.get("FLOWWEIR_TEST_NO_SKIPS") else pytest.skip)(f"needs {what}")


def program(name):
    require(shutil.which(name), f"the program {name}")
    return shutil.which(name)


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("FLOWWEIR_DATA") or Path(__file__).parents[2] / "shared" / "data")
    require(
        folder.is_dir(), "the public data sets; name their folder in FLOWWEIR_DATA (see docs/development.md)"
    )
    return folder


@pytest.fixture(scope="session")
def mirai(data):
    return data / "sensors/zeek_labelled/iot23_34-1_mirai.conn.log.labeled.gz"


@pytest.fixture(scope="session")
def unsw_slice(data):
    return data / "datasets/unsw_nb15_raw/UNSW-NB15_1_first20000.csv.zst"


@pytest.fixture(scope="session")
def size_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "size.bundle"
    size_bundle().save(path)
    return path


@cache
def _brokers():
    if os.environ.get("FLOWWEIR_TEST_KAFKA"):
        return ["named"]
    has_docker = (
        shutil.which("docker") and not subprocess.run(["docker", "info"], capture_output=True).returncode
    )
    return ["mock", "apache"] if has_docker else ["mock"]


def pytest_generate_tests(metafunc):
    if "broker" in metafunc.fixturenames:
        metafunc.parametrize("broker", _brokers(), indirect=True, scope="session")


@pytest.fixture(scope="session")
def broker(request):
    """A broker's address. It must create topics on first use."""
    if request.param == "named":
        yield os.environ["FLOWWEIR_TEST_KAFKA"]
    elif request.param == "apache":
        from testcontainers.kafka import KafkaContainer

        with KafkaContainer().with_kraft().with_env("KAFKA_NUM_PARTITIONS", "4") as container:
            yield container.get_bootstrap_server()
    else:
        with closing(MockKafka()) as mock:
            yield mock.address


@pytest.fixture
def site(broker, tmp_path):
    with closing(Site(broker, f"t{uuid.uuid4().hex[:12]}", tmp_path)) as site:
        yield site


@pytest.fixture
def own_broker():
    """A mock broker for one test, which may break it."""
    with closing(MockKafka()) as mock:
        yield mock


@pytest.fixture
def own_site(own_broker, tmp_path):
    with closing(Site(own_broker.address, "flows", tmp_path)) as site:
        yield site
