"""Synthetic messages with every kind of record in them, for comparing scorers with one daemon."""

import json
import random

from tests.records import conn
from tests.test_stitching import ALL, half

NOT_A_FLOW = {"event_type": "dns", "timestamp": "2023-11-14T15:00:00.000000+0100"}
REFUSED = {"conn_state": "REJ", "orig_pkts": 1, "orig_ip_bytes": 44, "resp_pkts": 1, "resp_ip_bytes": 40}


def mixed_messages(count, seed, most_records=8):
    """In time order. A port scan runs through them, and some flows have no id of their own."""
    draw = random.Random(seed)

    def records(number):
        time, luck = number / 5, draw.random()
        if luck < 0.03:
            return [NOT_A_FLOW]
        if luck < 0.05:
            return [f"broken {number}"]
        if luck < 0.08:
            ports = 1024 + draw.randrange(60_000), 443
            return [half(ports, ALL, time, size=2000), half(ports, ALL, time, back=True)]
        if luck < 0.12:
            return [conn(time, "10.0.0.5", "10.0.0.9", 1 + draw.randrange(9000), **REFUSED)]
        source, target = f"10.1.0.{draw.randrange(250)}", f"10.2.{draw.randrange(9)}.{draw.randrange(250)}"
        return [
            conn(time, source, target, alerts=draw.random() < 0.05, **({"uid": None} if luck > 0.8 else {}))
        ]

    return [
        "\n".join(
            json.dumps(record) for _ in range(draw.randint(1, most_records)) for record in records(number)
        ).encode()
        for number in range(count)
    ]
