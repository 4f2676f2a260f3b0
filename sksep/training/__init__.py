"""Train a refiner on your own speech. This needs the ``train`` extra."""

import os

from .._basics.extras import require

# Crops have more shapes than PyTorch keeps CPU convolutions for, and making one anew is slow.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "8192")

for _module in "torch", "onnxscript":
    require(_module, "train", "training a refiner")

from ._train import train_refiner  # noqa: E402

__all__ = ["train_refiner"]
