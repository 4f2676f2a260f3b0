"""Scores of separated images in dB and of turns, and scorers for scikit-learn's searches."""

from .._basics import pickling as _pickling
from ._bss_eval import BssEvalResult, bss_eval
from ._diarization import diarization_error
from ._energy import sdr, si_sdr
from ._references import clear_cache
from ._scorers import (
    Scorer,
    bss_eval_scorer,
    isr_scorer,
    make_scorer,
    sar_scorer,
    sdr_scorer,
    si_sdr_scorer,
    sir_scorer,
)

__all__ = [
    "BssEvalResult",
    "Scorer",
    "bss_eval",
    "bss_eval_scorer",
    "clear_cache",
    "diarization_error",
    "isr_scorer",
    "make_scorer",
    "sar_scorer",
    "sdr",
    "sdr_scorer",
    "si_sdr",
    "si_sdr_scorer",
    "sir_scorer",
]

_pickling.pickle_publicly()
