"""NSL-KDD, which is published without a header. It has no addresses, times or packet counts."""

from collections.abc import Sequence

import polars as pl

from flowweir.flows.format import Format, number, text
from flowweir.flows.formats.zeek import ZEEK
from flowweir.flows.labels import family_of, label_of
from flowweir.flows.protocols import protocol_number

COLUMNS = """
duration protocol_type service flag src_bytes dst_bytes land wrong_fragment urgent hot num_failed_logins
logged_in num_compromised root_shell su_attempted num_root num_file_creations num_shells num_access_files
num_outbound_cmds is_host_login is_guest_login count srv_count serror_rate srv_serror_rate rerror_rate
srv_rerror_rate same_srv_rate diff_srv_rate srv_diff_host_rate dst_host_count dst_host_srv_count
dst_host_same_srv_rate dst_host_diff_srv_rate dst_host_same_src_port_rate dst_host_srv_diff_host_rate
dst_host_serror_rate dst_host_srv_serror_rate dst_host_rerror_rate dst_host_srv_rerror_rate label difficulty
""".split()  # noqa: SIM905
_LABELS = ("label", "labels", "class", "attack", "attack_type", "outcome")


def _columns(cells: Sequence[str]) -> Sequence[str] | None:
    """Some copies leave out the difficulty."""
    fits = len(cells) >= len(COLUMNS) - 1 and not any(cells[len(COLUMNS) :])
    return COLUMNS[: len(cells)] if fits and cells[1].strip().lower() in ("tcp", "udp", "icmp") else None


_name = pl.col("label").str.strip_suffix(".")  # As in KDD Cup 1999.

NSL_KDD = Format(
    name="nsl-kdd",
    fields={
        **{name: number(name) for name in ("duration", "src_bytes", "dst_bytes")},
        "proto": text("protocol_type"),
        "conn_state": text("flag"),
        "label": text(*_LABELS),
    },
    required=("duration", "src_bytes", "dst_bytes", "proto", "conn_state"),
    headerless=_columns,
    namespace="kdd",
    not_own=frozenset(
        {"id", "unnamed0", "difficulty", "difficultylevel", "level", "lastflag"}
        | {name.replace("_", "") for name in _LABELS}
    ),
    own_text=frozenset({"protocol_type", "service", "flag"}),
    columns={
        "duration": pl.col("duration"),
        "proto": protocol_number(pl.col("proto")),
        # Payload only. Without packet counts the headers cannot be added, so these fall short.
        "bytes_fwd": pl.col("src_bytes"),
        "bytes_bwd": pl.col("dst_bytes"),
        "state": ZEEK.columns["state"],
        "sampled": pl.lit(False),
        "label": label_of(_name),
        "family": family_of(_name, label_of(_name)),
    },
)
