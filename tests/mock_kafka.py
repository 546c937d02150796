"""librdkafka's mock cluster with its fault API, which the Python client does not wrap."""

import ctypes
from ctypes import c_char_p, c_int, c_int16, c_size_t, c_void_p
from importlib.metadata import files

import confluent_kafka  # noqa: F401  (loads the libraries that librdkafka links to)

PRODUCE, OFFSET_COMMIT = 0, 8


def _librdkafka():
    path = next(f for f in files("confluent-kafka") if f.name.startswith("librdkafka"))
    library = ctypes.CDLL(str(path.locate()))
    for name, result, arguments in (
        ("conf_new", c_void_p, []),
        ("conf_set", c_int, [c_void_p, c_char_p, c_char_p, c_char_p, c_size_t]),
        ("new", c_void_p, [c_int, c_void_p, c_char_p, c_size_t]),
        ("destroy", None, [c_void_p]),
        ("mock_cluster_new", c_void_p, [c_void_p, c_int]),
        ("mock_cluster_destroy", None, [c_void_p]),
        ("mock_cluster_bootstraps", c_char_p, [c_void_p]),
        ("mock_topic_create", c_int, [c_void_p, c_char_p, c_int, c_int]),
        ("mock_broker_set_down", c_int, [c_void_p, c_int]),
        ("mock_broker_set_up", c_int, [c_void_p, c_int]),
        ("mock_push_request_errors_array", None, [c_void_p, c_int16, c_size_t, c_void_p]),
    ):
        function = getattr(library, f"rd_kafka_{name}")
        function.restype, function.argtypes = result, arguments
    return library


class MockKafka:
    def __init__(self):
        self._library = library = _librdkafka()
        error = ctypes.create_string_buffer(256)
        settings = library.rd_kafka_conf_new()
        library.rd_kafka_conf_set(settings, b"log_level", b"2", error, len(error))
        self._client = library.rd_kafka_new(0, settings, error, len(error))
        self._cluster = library.rd_kafka_mock_cluster_new(self._client, 1)
        self.address = library.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()

    def create_topic(self, name, partitions):
        assert self._library.rd_kafka_mock_topic_create(self._cluster, name.encode(), partitions, 1) == 0

    def set_up(self, is_up):
        change = (
            self._library.rd_kafka_mock_broker_set_up
            if is_up
            else self._library.rd_kafka_mock_broker_set_down
        )
        assert change(self._cluster, 1) == 0

    def fail_requests(self, api_key, error_code, times):
        errors = (c_int * times)(*[error_code] * times)
        self._library.rd_kafka_mock_push_request_errors_array(self._cluster, api_key, times, errors)

    def close(self):
        self._library.rd_kafka_mock_cluster_destroy(self._cluster)
        self._library.rd_kafka_destroy(self._client)
