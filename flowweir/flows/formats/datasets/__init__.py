"""Research data sets that have a layout of their own."""

from flowweir.flows.formats.datasets import dohlyzer, nf, nsl_kdd, ton_iot, unsw

DATASETS = (unsw.UNSW, dohlyzer.DOHLYZER, nsl_kdd.NSL_KDD, ton_iot.TON_IOT, nf.NF)
