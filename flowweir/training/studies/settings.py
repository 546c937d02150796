"""The studies' settings, as `configs/studies.toml` spells them out."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationError

from flowweir.errors import FlowweirError
from flowweir.settings import Section
from flowweir.training.learners import BASE_LEARNERS

NAME = r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,63}"
DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def _compiles(pattern: str) -> str:
    try:
        return re.compile(pattern).pattern
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from error


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values or len(set(values)) < len(values):
        raise ValueError("give at least one value, and none twice")
    return values


Name = Annotated[str, Field(pattern=f"^{NAME}$")]
Pattern = Annotated[str, AfterValidator(_compiles)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
Share = Annotated[float, Field(gt=0, lt=1)]
Units = Literal["published", "harmonised"]
Boundary = Literal["official", "day", "time", "host", "random"]
Distinct = AfterValidator(_distinct)


class LearnerSettings(Section):
    estimator: str | None = None  # The import path of a scikit-learn classifier. None for a built-in one.
    settings: dict[str, Any] = Field(default_factory=dict)


class DatasetSettings(Section):
    split: Boundary = "random"
    test_days: tuple[Annotated[str, Field(pattern=f"^({'|'.join(DAYS)})$")], ...] = ("thursday", "friday")
    test_file: Pattern | None = (
        None  # For an official split. Without it the smaller of two files is the test.
    )
    files: Pattern | None = None  # Which of a folder's files to read, if any match.
    drop: Pattern | None = None  # Columns that are no features.
    artifacts: Pattern | None = None  # Columns that the artifact-controlled variant leaves out.
    columns: dict[str, str] = Field(default_factory=dict)  # Flow-table columns, in a CSV of no known format.
    positive_family: str | None = None  # The task is to find this family, not attacks.
    full_rows: int | None = Field(None, gt=0)
    stand_in: Pattern | None = None  # Paths that hold another release than the paper's.


class TransferSettings(Section):
    seeds: Annotated[tuple[Seed, ...], Distinct] = (0, 42, 1337, 2026, 9999)
    units: Annotated[tuple[Units, ...], Distinct] = ("published", "harmonised")
    learners: Annotated[tuple[Name, ...], Distinct] = ("logistic", "xgboost")
    target_labels: int = Field(100, ge=2)
    shift_rows: int = Field(5000, ge=50)
    export_seed: Seed = 42


class StackingSettings(Section):
    seed: Seed = 42
    learners: Annotated[tuple[Name, ...], Distinct] = BASE_LEARNERS
    tasks: Annotated[tuple[Literal["binary", "multiclass"], ...], Distinct] = ("binary", "multiclass")
    splits: Annotated[tuple[Literal["primary", "random"], ...], Distinct] = ("primary", "random")
    folds: int = Field(5, ge=2)
    test_share: Share = 0.3
    top_features: int = Field(20, ge=1)
    ranking_trees: int = Field(50, ge=1)
    ranking_rows: int = Field(30_000, ge=100)
    balanced_rows: int = Field(40_000, ge=100)
    max_inflation: float = Field(5, ge=1)
    max_rows: int | None = Field(None, ge=100)
    giveaway: Share = 0.9


class CorrelationSettings(Section):
    seed: Seed = 42
    learners: Annotated[tuple[Name, ...], Distinct] = ("logistic", "random_forest", "xgboost")
    window: float = Field(1800, gt=0, le=86400 * 365)
    episode_gap: float = Field(1800, gt=0, le=86400 * 365)
    links: int = Field(4, ge=1, le=1000)
    test_share: Share = 0.3


class StudySettings(Section):
    transfer: TransferSettings = TransferSettings()
    stacking: StackingSettings = StackingSettings()
    correlation: CorrelationSettings = CorrelationSettings()
    learners: dict[Name, LearnerSettings] = Field(default_factory=dict)
    datasets: dict[Name, DatasetSettings] = Field(default_factory=dict)


def load_settings(path: Path | None, study: str, **options: Any) -> StudySettings:
    """`options` override the study's own section; None and empty ones were not given."""
    try:
        table = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
    except ValueError as error:
        raise FlowweirError(f"{path} is not valid TOML: {error}") from error
    given = {name: value for name, value in options.items() if value}
    if isinstance(table.setdefault(study, {}), dict):
        table[study] |= given
    try:
        return StudySettings.model_validate(table)
    except ValidationError as error:
        faults = (f"setting {'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise FlowweirError("\n".join(faults)) from None
