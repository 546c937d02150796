"""Research data sets that have a layout of their own."""

from flowweir.flows.formats.datasets import unsw

DATASETS = (unsw.UNSW,)
