"""The settings that decide what the engine finds. `scan` and `run` share them."""

from ipaddress import ip_network
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

PRIVATE_NETWORKS = (
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "169.254.0.0/16",
    "fc00::/7",
    "fe80::/10",
)

Network = Annotated[str, AfterValidator(lambda text: str(ip_network(text.strip(), strict=False)))]


def _zone(name: str) -> str:
    try:
        return name if name == "UTC" else ZoneInfo(name).key
    except (ZoneInfoNotFoundError, OSError) as error:
        raise ValueError("not a time zone; use a name such as Europe/Prague") from error


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class EngineSettings(Section):
    home_net: tuple[Network, ...] = Field(PRIVATE_NETWORKS, max_length=1000)
    # NAT gateways and proxies: addresses that stand for many hosts.
    shared_net: tuple[Network, ...] = Field((), max_length=1000)
    timezone: Annotated[str, AfterValidator(_zone)] = "UTC"  # Of times written without one.
    window: float = Field(1800, ge=1, le=86400)
    threshold: Literal["frozen", "budget"] | None = None
    table_rows: int = Field(131_072, ge=1024, le=1 << 26)
    drift_window: int = Field(10_000, ge=100, le=1_000_000)
    drift_min_flows: int = Field(500, ge=20)
    far_window: int = Field(100_000, ge=100, le=10_000_000)
