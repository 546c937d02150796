"""One module per sensor or data set. Formats are tried in this order."""

from flowweir.flows.formats import (
    argus,
    cicflowmeter,
    goflow2,
    native,
    nfdump,
    nfstream,
    suricata,
    zeek,
    zeek_notice,
)
from flowweir.flows.formats.datasets import DATASETS

SENSORS = (
    zeek.ZEEK,
    zeek_notice.ZEEK_NOTICE,
    suricata.SURICATA,
    argus.ARGUS,
    cicflowmeter.PYTHON_PORT,
    cicflowmeter.JAVA,
    nfstream.NFSTREAM,
    goflow2.GOFLOW2,
    nfdump.NFDUMP,
)
FORMATS = {format.name: format for format in (*SENSORS, *DATASETS, native.NATIVE)}
