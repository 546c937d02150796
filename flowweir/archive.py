"""Nested data with arrays and tables as one zip file, without pickle. Bundles and snapshots use it."""

import io
import zipfile
import zlib
from typing import Any

import numpy as np
import orjson
import polars as pl

MAX_UNPACKED_BYTES = 4 << 30
_MANIFEST = "manifest.json"
_MEMBER = "$member"


class DamagedArchive(ValueError):
    pass


def pack(data: dict[str, Any], compress: bool = False) -> bytes:
    """Equal data gives equal bytes."""
    members: dict[str, Any] = {}

    def set_aside(value: Any) -> dict[str, str]:
        if not isinstance(value, np.ndarray | pl.DataFrame):
            raise TypeError(type(value))
        name = f"{len(members)}.{'npy' if isinstance(value, np.ndarray) else 'arrow'}"
        members[name] = value
        return {_MEMBER: name}

    manifest = orjson.dumps(data, default=set_aside)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, value in {_MANIFEST: manifest, **members}.items():
            entry = zipfile.ZipInfo(name)
            entry.compress_type = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
            with archive.open(entry, "w") as member:
                if isinstance(value, np.ndarray):
                    np.save(member, value, allow_pickle=False)
                else:
                    member.write(
                        value if isinstance(value, bytes) else value.rechunk().write_ipc(None).getvalue()
                    )
    return packed.getvalue()


def unpack(packed: bytes) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise DamagedArchive("it unpacks to over 4 GiB")
            data = _filled(orjson.loads(archive.read(_MANIFEST)), archive)
    except (
        *(zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError, pl.exceptions.PolarsError),
        *(KeyError, ValueError, EOFError, OSError, MemoryError),
    ) as error:
        raise DamagedArchive(str(error)) from error
    if not isinstance(data, dict):
        raise DamagedArchive("its manifest is not an object")
    return data


def _filled(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [_filled(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    if _MEMBER not in value:
        return {key: _filled(item, archive) for key, item in value.items()}
    name = str(value[_MEMBER])
    content = io.BytesIO(archive.read(name))
    return np.load(content, allow_pickle=False) if name.endswith(".npy") else pl.read_ipc(content)
