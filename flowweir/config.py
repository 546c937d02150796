"""One TOML file, overridden by command-line options."""

import difflib
import os
import re
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from flowweir.errors import FlowweirError
from flowweir.flows.mapping import Mapping
from flowweir.outputs.settings import AlertmanagerSettings, Outputs, Topic, WebhookSettings
from flowweir.settings import EngineSettings

if TYPE_CHECKING:
    from flowweir.flows.layout import ReadOptions

NEEDS_RESTART = (
    *("kafka", "topic", "follow", "group", "state", "listen", "console_token"),
    *("role", "scored_topic", "librdkafka", "librdkafka_consumer"),
)
_OTHER_SOURCE = {"topic": "follow", "follow": "topic"}


def _address(text: str) -> str:
    host, _, port = text.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError("expected HOST:PORT, such as 127.0.0.1:9471")
    return text


def _flattened(table: Any, prefix: str = "") -> Any:
    """TOML reads an unquoted `sasl.password` as a nested table, and librdkafka takes every value as text."""
    if not isinstance(table, dict):
        return table
    flat = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat.update(_flattened(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = str(value).lower() if isinstance(value, bool) else str(value)
    return flat


_ONE_OR_MORE = BeforeValidator(lambda tables: [tables] if isinstance(tables, dict) else tables)
ClientSettings = Annotated[dict[str, SecretStr], BeforeValidator(_flattened)]


class Config(EngineSettings):
    kafka: str | None = Field(None, min_length=1)
    topic: Topic | None = None
    follow: tuple[Path, ...] = ()
    group: str = Field("flowweir", min_length=1)
    role: Literal["both", "score", "correlate"] = "both"
    scored_topic: Topic = "flowweir.scored"
    format: str | None = None
    formats: dict[str, Mapping] = Field(default_factory=dict, max_length=100)
    model: Path | None = None
    state: Path = Path("flowweir-state")
    listen: Annotated[str, AfterValidator(_address)] = "127.0.0.1:9471"
    console_token: SecretStr | None = Field(None, min_length=16)
    snapshot_seconds: float = Field(30, gt=0)
    retention_days: float = Field(30, gt=0)
    retention_low_incidents: int = Field(200_000, ge=1)
    console_url: str | None = Field(None, pattern=r"^https?://\S+$")  # For links in notifications.
    outputs: Outputs = Outputs()
    alertmanager: Annotated[tuple[AlertmanagerSettings, ...], _ONE_OR_MORE] = Field((), max_length=20)
    webhook: Annotated[tuple[WebhookSettings, ...], _ONE_OR_MORE] = Field((), max_length=20)
    librdkafka: ClientSettings = Field(default_factory=dict)
    librdkafka_consumer: ClientSettings = Field(default_factory=dict)
    librdkafka_producer: ClientSettings = Field(default_factory=dict)

    @field_validator("webhook", "alertmanager")
    @classmethod
    def _have_distinct_names(cls, receivers: Any, known: ValidationInfo) -> Any:
        names = [receiver.name for receiver in (*known.data.get("alertmanager", ()), *receivers)]
        if len(set(names)) < len(names):
            raise ValueError("each receiver needs a name of its own")
        return receivers

    def check_for_run(self) -> None:
        """What only `run` asks of a config."""
        if not self.follow and not self.topic:
            raise FlowweirError("give --kafka HOST:PORT and --topic NAME, or --follow PATH")
        if self.follow and self.role != "both":
            raise FlowweirError(f"--role {self.role} needs a Kafka topic; followed logs cannot be shared out")
        if self.topic == self.scored_topic:
            raise FlowweirError(
                f"{self.topic} is the scored topic; give --topic the topic of flow records, in every role"
            )
        outputs = self.outputs.alerts_topic, self.outputs.incidents_topic, self.outputs.rejected_topic
        if self.scored_topic in outputs:
            raise FlowweirError(f"{self.scored_topic} is both the scored topic and an output")

    def reading(self, own: tuple[str, ...] | Literal["all"] = ()) -> "ReadOptions":
        from flowweir.flows.layout import ReadOptions

        return ReadOptions(self.format, own, self.timezone, tuple(self.formats.items()))

    @property
    def engine(self) -> EngineSettings:
        """A user's bundle keeps its frozen threshold, as in the papers; the shipped one is on a budget."""
        settings = {name: getattr(self, name) for name in EngineSettings.model_fields}
        return EngineSettings(
            **settings | {"threshold": self.threshold or ("frozen" if self.model else "budget")}
        )


def load_config(path: Path | None, **options: Any) -> Config:
    """Options that are None or empty were not given."""
    table: dict[str, Any] = {}
    if path:
        try:
            table = _with_secrets(tomllib.loads(path.read_text("utf-8-sig")))
        except OSError as error:
            raise FlowweirError(f"cannot read {error.filename}: {error.strerror}") from error
        except (ValueError, RecursionError) as error:
            raise FlowweirError(f"{path} is not valid TOML: {error}") from error
        for key in ("model", "state"):
            if isinstance(table.get(key), str):
                table[key] = path.parent / Path(table[key]).expanduser()
        if isinstance(follow := table.get("follow"), str | list):
            logs = [follow] if isinstance(follow, str) else follow
            table["follow"] = [path.parent / Path(p).expanduser() if isinstance(p, str) else p for p in logs]
    given = {name: value for name, value in options.items() if value is not None and value != []}
    try:
        return Config(**_with_one_source(table, given))
    except ValidationError as error:
        faults = [_describe(fault, path, given) for fault in error.errors()]
        raise FlowweirError("\n".join(faults)) from None


def _with_one_source(table: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """An option's source replaces the file's. Followed logs need no broker, not even for the outputs."""
    merged = {key: value for key, value in table.items() if _OTHER_SOURCE.get(key) not in given} | given
    if merged.get("follow") and merged.get("topic"):
        raise FlowweirError("give a topic or logs to follow, not both")
    if merged.get("follow") and not merged.get("kafka") and isinstance(merged.get("outputs", {}), dict):
        merged["outputs"] = {"kafka": False} | merged.get("outputs", {})
    return merged


def _with_secrets(value: Any) -> Any:
    """Replace `${env:NAME}` and `${file:PATH}` in strings."""

    def secret(match: re.Match[str]) -> str:
        if match[1] == "file":
            return Path(match[2]).read_text().strip()
        if match[2] not in os.environ:
            raise FlowweirError(f"the config needs the environment variable {match[2]}, which is not set")
        return os.environ[match[2]]

    if isinstance(value, dict):
        return {key: _with_secrets(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_secrets(item) for item in value]
    return re.sub(r"\$\{(env|file):([^}]+)\}", secret, value) if isinstance(value, str) else value


def _describe(fault: Any, path: Path | None, given: dict[str, Any]) -> str:
    keys = [key for key in fault["loc"] if isinstance(key, str)]
    place = f"--{keys[0].replace('_', '-')}" if keys[0] in given else f"{path}: {'.'.join(keys)}"
    if fault["type"] != "extra_forbidden":
        return f"{place}: {fault['msg'].removeprefix('Value error, ')}"
    section: type[BaseModel] = Config
    for key in keys[:-1]:
        if key not in section.model_fields:
            continue  # The user's own name for a table, as in [formats.firewall].
        annotation = section.model_fields[key].annotation
        section = next(
            t for t in (annotation, *get_args(annotation)) if isinstance(t, type) and issubclass(t, BaseModel)
        )
    nearest = difflib.get_close_matches(keys[-1], list(section.model_fields), 1, 0)
    return f"{place} is not a key; the nearest is {nearest[0]}"
