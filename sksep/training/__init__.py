"""Train a refiner on your own speech. This needs the ``train`` extra."""

from .._basics.extras import require

for _module in "torch", "onnxscript":
    require(_module, "train", "training a refiner")

from ._train import train_refiner  # noqa: E402

__all__ = ["train_refiner"]
