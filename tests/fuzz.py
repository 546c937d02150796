"""Damage each format's sample at random, and see that no reader crashes and no neighbour changes.

python -m tests.fuzz ROUNDS [SEED]
"""

import gzip
import random
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import polars as pl

from flowweir.errors import FlowweirError
from flowweir.flows import delimited
from flowweir.flows.community_id import community_ids
from flowweir.flows.files import read_all
from flowweir.flows.layout import ReadOptions
from flowweir.flows.messages import decode_messages
from flowweir.flows.table import json_lines
from flowweir.flows.times import TimeReader

SAMPLES = sorted(p for p in Path(__file__).with_name("samples").iterdir() if p.suffix in (".txt", ".jsonl"))
_TOKENS = (
    *(
        b"",
        b"-",
        b"-1",
        b"0",
        b"1e308",
        b"-1e308",
        b"NaN",
        b"Infinity",
        b"9" * 19,
        b"9" * 40,
        b"65536",
        b"0.5",
    ),
    *(b"0x", b"0xffffffffffffffff", b"1.390", b"1,390", b"null", b"true", b"{}", b"[]", b'{"a":{"b":[1]}}'),
    *(
        b'"',
        b'""',
        b"\\",
        b'"\\ud800"',
        b"\\u001f",
        b"\0",
        b"\xff\xfe",
        b"\x1b[2J",
        b"\xef\xbb\xbf",
        b"#fields",
    ),
    *(b",", b"\t", b";", b"}", b"{", b"}{", b"::", b"::1", b"icmp", b"58", b"alert", b"netflow", b"x" * 5000),
    *(b"9999-12-31T23:59:59Z", b"0001-01-01 00:00:00", b"2023-02-30 25:61:61", b"253402214400", b"^.*$"),
    *(b'"@timestamp":"x","message":"{}"', b'"flow":7', b'"src":{"port":1}', b"[" * 1500),
)


def damaged(line: bytes, chance: random.Random) -> bytes:
    for _ in range(chance.choice([1, 1, 2, 4])):
        words = [match.span() for match in re.finditer(rb'"[^"]*"|[^,\t{}:"]+|[^,\t]+', line)] or [(0, 0)]
        cells = [match.span() for match in re.finditer(rb"[^,\t]+", line)] or [(0, 0)]
        at = chance.randint(0, len(line))
        first, after = chance.choice(
            [chance.choice(words)] * 3 + [chance.choice(cells), (at, at + 1), (at, 9999)]
        )
        token = chance.choice([*_TOKENS, chance.randbytes(3), line[slice(*chance.choice(words))]])
        line = line[:first] + (b'"%s"' % token if chance.random() < 0.2 else token) + line[after:]
    return line.replace(b"\n", b"").replace(b"\r", b"")


def _decoded(header: bytes | None, lines: list[bytes]):
    if header is None:
        return decode_messages(lines, ReadOptions()).batch
    text = pl.Series([line.decode(errors="replace") for line in lines])
    return delimited.decode(
        text, delimited.read_header(header.decode(), ReadOptions()), TimeReader(in_order=False)
    )


def fuzz(sample: Path, seed: int, folder: Path) -> Counter:
    """One round: damaged records around a sound one, first as a batch and then as a damaged file."""
    chance = random.Random(f"{sample.name} {seed}")
    lines = sample.read_bytes().splitlines()
    header = lines.pop(0) if sample.suffix == ".txt" else None
    records = [damaged(chance.choice(lines), chance) for _ in range(chance.choice([1, 3, 20]))]
    place = chance.randint(0, len(records))
    records.insert(place, lines[0])
    batch, alone = _decoded(header, records), _decoded(header, lines[:1]).flows.drop("row")
    assert batch.flows.height + len(batch.rejected) + batch.skipped.total() == len(records), records
    assert batch.flows.filter(row=place).select(alone.columns).equals(alone), records

    top = [] if header is None else [damaged(header, chance) if chance.random() < 0.3 else header]
    content = b"\n".join(top + records)
    if header is None and chance.random() < 0.3:
        content = b"[\n" + b",\n".join(record.replace(b"{", b"{\n ", 1) for record in records) + b"]"
    if chance.random() < 0.1:
        content = damaged(gzip.compress(content, mtime=0), chance)
    (folder / "fuzzed").write_bytes(content)
    try:
        flows = read_all([folder / "fuzzed"], ReadOptions(own=chance.choice([(), "all"])))
    except FlowweirError:
        return Counter(records=len(records) - 1, files=1, refused=1)
    assert len(community_ids(flows)) == json_lines(flows).count("\n") == flows.height
    return Counter(records=len(records) - 1, files=1)


if __name__ == "__main__":
    first_seed, totals = int(sys.argv[2]) if sys.argv[2:] else 0, Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(first_seed, first_seed + int(sys.argv[1])):
            for sample in SAMPLES:
                try:
                    totals += fuzz(sample, seed, Path(scratch))
                except BaseException as error:
                    error.add_note(f"in {sample.name} with seed {seed}")
                    raise
    print(dict(totals))
