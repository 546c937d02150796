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
    members: dict[str, bytes] = {}

    def set_aside(value: Any) -> dict[str, str]:
        buffer = io.BytesIO()
        if isinstance(value, np.ndarray):
            np.save(buffer, value, allow_pickle=False)
            name = f"{len(members)}.npy"
        elif isinstance(value, pl.DataFrame):
            value.rechunk().write_ipc(buffer)
            name = f"{len(members)}.arrow"
        else:
            raise TypeError(type(value))
        members[name] = buffer.getvalue()
        return {_MEMBER: name}

    manifest = orjson.dumps(data, default=set_aside)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in {_MANIFEST: manifest, **members}.items():
            archive.writestr(
                zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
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
