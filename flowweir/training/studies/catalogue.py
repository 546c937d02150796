"""What the papers do with each of their data sets. A config's `[datasets.NAME]` overrides or adds to it."""

from flowweir.flows.formats.datasets.dohlyzer import DOH
from flowweir.training.studies.settings import DatasetSettings, StudySettings

_NF_ARTIFACTS = r"^(min|max)_ttl$|_flow_pkt$|_pkt_len$|^num_pkts_"
_ANY_STUDY = {
    "cicids2017": DatasetSettings(split="day", full_rows=2_830_743, stand_in="improved"),
    "cicids2017-improved": DatasetSettings(split="day", stand_in=""),
    "unsw-nb15": DatasetSettings(
        split="time", files=r"unsw-nb15_\d", artifacts=r"ttl$|^[sd]mean(sz)?$", full_rows=2_540_044
    ),
    "doh-l1": DatasetSettings(files="^l1", positive_family=DOH),
    "doh-l2": DatasetSettings(files="^l2", full_rows=269_643),
    "ton-iot": DatasetSettings(split="host", files="^train_test", full_rows=211_043),
    "nsl-kdd": DatasetSettings(split="official", files=r"^kdd(train|test)\+\.(txt|csv)", full_rows=148_517),
    "nf-unsw-nb15-v3": DatasetSettings(
        split="time", files="v3", artifacts=_NF_ARTIFACTS, full_rows=2_365_424, stand_in="cicids2018"
    ),
    "nf-cicids2018-v3": DatasetSettings(split="time", files="v3", stand_in=""),
}
_TRANSFER = {
    "unsw-nb15": DatasetSettings(split="official", files="(training|testing).set", full_rows=257_673)
}


def canonical(name: str) -> str:
    return name.lower().replace("_", "-")


def dataset_settings(name: str, study: str, settings: StudySettings) -> DatasetSettings:
    known = _ANY_STUDY | (_TRANSFER if study == "transfer" else {})
    own = settings.datasets.get(name, DatasetSettings()).model_dump(exclude_unset=True)
    return known.get(canonical(name), DatasetSettings()).model_copy(update=own)
