"""One module per sensor or data set. Formats are tried in this order."""

from flowweir.flows.formats import cicflowmeter, native, zeek
from flowweir.flows.formats.datasets import DATASETS

SENSORS = (zeek.ZEEK, cicflowmeter.PYTHON_PORT, cicflowmeter.JAVA)
FORMATS = {format.name: format for format in (*SENSORS, *DATASETS, native.NATIVE)}
