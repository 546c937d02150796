"""UNSW-NB15: the official partition, and the raw files, which have no header."""

from collections.abc import Sequence

import polars as pl

from flowweir.flows.format import Format, number, text, time
from flowweir.flows.labels import family_of, label_of
from flowweir.flows.protocols import protocol_number

RAW_COLUMNS = """
srcip sport dstip dsport proto state dur sbytes dbytes sttl dttl sloss dloss service Sload Dload Spkts Dpkts
swin dwin stcpb dtcpb smeansz dmeansz trans_depth res_bdy_len Sjit Djit Stime Ltime Sintpkt Dintpkt tcprtt
synack ackdat is_sm_ips_ports ct_state_ttl ct_flw_http_mthd is_ftp_login ct_ftp_cmd ct_srv_src ct_srv_dst
ct_dst_ltm ct_src_ltm ct_src_dport_ltm ct_dst_sport_ltm ct_dst_src_ltm attack_cat Label
""".split()  # noqa: SIM905


def _raw_columns(cells: Sequence[str]) -> Sequence[str] | None:
    fits = len(cells) >= len(RAW_COLUMNS) and not any(cells[len(RAW_COLUMNS) :])
    return RAW_COLUMNS if fits and cells[0].count(".") == cells[2].count(".") == 3 else None


_label = label_of(pl.col("label")).fill_null(label_of(pl.col("attack_cat")))
_state = pl.col("state").str.to_uppercase()

UNSW = Format(
    name="unsw-nb15",
    fields={
        "stime": time("Stime"),
        **{name: text(name) for name in ("srcip", "dstip", "proto", "state", "attack_cat", "label")},
        **{name: number(name) for name in ("sport", "dsport", "dur", "sbytes", "dbytes", "spkts", "dpkts")},
    },
    required=("dur", "sbytes", "dbytes", "spkts", "dpkts"),
    headerless=_raw_columns,
    namespace="unsw",
    not_own=frozenset(
        {
            "id",
            "unnamed0",
            "srcip",
            "sport",
            "dstip",
            "stime",
            "ltime",
            "stcpb",
            "dtcpb",
            "attackcat",
            "label",
        }
    ),
    own_text=frozenset({"proto", "state", "service"}),
    columns={
        "start": pl.col("stime"),
        "duration": pl.col("dur"),
        "src_ip": pl.col("srcip"),
        "src_port": pl.col("sport"),
        "dst_ip": pl.col("dstip"),
        "dst_port": pl.col("dsport"),
        "proto": protocol_number(pl.col("proto")),
        "bytes_fwd": pl.col("sbytes"),
        "bytes_bwd": pl.col("dbytes"),
        "packets_fwd": pl.col("spkts"),
        "packets_bwd": pl.col("dpkts"),
        "state": pl.when(pl.col("dpkts") == 0)
        .then(pl.lit("unanswered"))
        .when((_state == "RST") & (pl.col("spkts") <= 2))
        .then(pl.lit("refused"))
        .when(_state.is_in(["CON", "FIN", "CLO", "RST", "ECO"]))
        .then(pl.lit("established"))
        .otherwise(pl.lit("other")),
        "sampled": pl.lit(False),
        "label": _label,
        # The raw files spell one family both ways.
        "family": family_of(pl.col("attack_cat").replace("Backdoors", "Backdoor"), _label),
    },
)
