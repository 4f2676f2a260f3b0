"""Scenes, speech, and simulated ``X, y`` to test and tune on."""

from .._basics import pickling as _pickling
from ._conversations import (
    Conversation,
    RecordedConversation,
    draw_conversation,
    make_conversations,
    swaying_responses,
)
from ._scenes import duong_scene, perturb_scene, random_scene, separake_scene, table_scene
from ._simulate import make_mixtures, mix, room_responses, simulate
from ._speech import load_speech

__all__ = [
    "Conversation",
    "RecordedConversation",
    "draw_conversation",
    "duong_scene",
    "load_speech",
    "make_conversations",
    "make_mixtures",
    "mix",
    "perturb_scene",
    "random_scene",
    "room_responses",
    "separake_scene",
    "simulate",
    "swaying_responses",
    "table_scene",
]

_pickling.pickle_publicly()
