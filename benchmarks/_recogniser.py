"""Whisper's transcripts, kept on disk by a hash of the audio. It needs torch and transformers."""

import hashlib
from functools import cached_property
from pathlib import Path

import numpy as np
import transformers

MODEL, RATE = "openai/whisper-base", 16000
# Twice what fast speech needs. It ends the loops that Whisper can fall into.
_TOKENS_A_SECOND, _SPARE_TOKENS = 7, 8
_CLIPS_A_BATCH = 8


def cut_turn(track: np.ndarray, start: float, end: float) -> np.ndarray:
    """Give a clip with a peak of 0.5. Given several turns in one clip, Whisper often skips one."""
    clip = track[round(start * RATE) : round(end * RATE)]
    return (0.5 * clip / (abs(clip).max() or 1)).astype(np.float32)


class Recogniser:
    """Greedy decoding of English."""

    def __init__(self, folder: Path) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._folder = folder / MODEL
        self._folder.mkdir(parents=True, exist_ok=True)
        self._processor = transformers.WhisperProcessor.from_pretrained(MODEL)

    @cached_property
    def _model(self) -> transformers.WhisperForConditionalGeneration:
        return transformers.WhisperForConditionalGeneration.from_pretrained(MODEL)

    def words(self, clips: list[np.ndarray]) -> list[list[str]]:
        """Give the words of each clip, after Whisper's own normalisation of English."""
        paths = [self._folder / f"{hashlib.sha256(clip).hexdigest()}.txt" for clip in clips]
        new = [(clip, path) for clip, path in zip(clips, paths, strict=True) if not path.exists()]
        new.sort(key=lambda pair: len(pair[0]))  # A batch takes as long as its longest clip.
        for first in range(0, len(new), _CLIPS_A_BATCH):
            batch, targets = zip(*new[first : first + _CLIPS_A_BATCH], strict=True)
            for path, text in zip(targets, self._transcribe(list(batch)), strict=True):
                path.with_suffix(".part").write_text(text, "utf-8")
                path.with_suffix(".part").replace(path)
        normalize = self._processor.tokenizer.normalize
        return [normalize(path.read_text("utf-8")).split() for path in paths]

    def _transcribe(self, clips: list[np.ndarray]) -> list[str]:
        bounds = [round(_TOKENS_A_SECOND * len(clip) / RATE) + _SPARE_TOKENS for clip in clips]
        inputs = self._processor(
            clips, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True
        )
        tokens = self._model.generate(
            inputs.input_features,
            attention_mask=inputs.attention_mask,
            language="en",
            task="transcribe",
            do_sample=False,
            num_beams=1,
            max_new_tokens=max(bounds),
        )
        return [
            self._processor.decode(row[:bound], skip_special_tokens=True)
            for row, bound in zip(tokens, bounds, strict=True)
        ]
