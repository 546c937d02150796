"""The config's description of a user's own CSV or JSON."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from flowweir.settings import Section

Name = Annotated[str, Field(pattern=r"[^\W_]")]


class Mapping(Section):
    """Each flow column names the input's column. In JSON, a dot reaches into a nested object."""

    src_ip: Name
    dst_ip: Name
    start: Name | None = None
    end: Name | None = None
    duration: Name | None = None
    flow_id: Name | None = None
    src_port: Name | None = None
    dst_port: Name | None = None
    proto: Name | None = None
    bytes_fwd: Name | None = None
    bytes_bwd: Name | None = None
    packets_fwd: Name | None = None
    packets_bwd: Name | None = None
    state: Name | None = None
    label: Name | None = None
    family: Name | None = None
    community_id: Name | None = None

    duration_unit: Literal["s", "ms", "us", "ns"] = "s"
    byte_layer: Literal["ip", "frame"] = "ip"
    time_format: str | None = Field(None, pattern="%")
    one_way: bool = False

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.start and not self.end:
            raise ValueError("map start or end, since flows are ordered by time")
        sides = ((self.bytes_fwd, self.packets_fwd), (self.bytes_bwd, self.packets_bwd))
        if self.byte_layer == "frame" and any(size and not packets for size, packets in sides):
            raise ValueError("frame bytes need the packet counts, to take the Ethernet headers off")
        if self.one_way and (self.bytes_bwd or self.packets_bwd):
            raise ValueError("a one-way record has only bytes_fwd and packets_fwd")
        return self
