"""The tuned constants of the default separator, each with what it trades against what.

They were chosen on training voices in random rooms. ``benchmarks/devices.py`` turns each device
off in turn, and shows what it earns.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """The weights of priors are counted in frames."""

    gamma: float = 0.15
    """A prior only starts the covariances off. More weight keeps its errors, even if measured."""

    n_iter: int = 40
    """Half as many cost about 1 dB, and more gain next to nothing."""
    n_waiting: int = 5
    """The covariances wait this long, or they would learn from variances that are still even."""
    n_free: int = 3
    """The last iterations have free variances, which fit what atoms cannot. More overfit."""
    beside: float = 0.4
    """An activation hears each neighbouring frame at this weight. More blurs consonants."""

    n_adaptive: int = 8
    """The atoms that each source learns from the recording, for music and machines."""
    adaptive_start: float = 0.3
    """Their first power, over the dictionary's. More, and they take over speech too."""
    foreign_shares: tuple[float, float] = (0.2, 0.5)
    """They supply under 0.15 of speech, and over 0.3 of music. The hedge rises between these."""
    hedge: float = 0.65
    """The most weight for Duong's own estimate, which errs less on sound that is not speech."""
    hedge_kappa: float = 30
    """Free variances need a firmer prior."""
    hedge_iterations: int = 20
    """As in Duong's paper."""

    direction_error: float = 5.0
    """The blur, in degrees. Less lets a wide array point at the wrong source."""
    halving_kappa: float = 100
    """A user who gives the prior this much weight trusts the directions twice as far."""
    fits_gains: bool = True
    """Whether M takes on the microphones' gains. An error of 1 dB can ruin a compact array."""
    mixture_share: float = 0.2
    """The mixture's covariance in M, which fills its nulls. More makes the sources alike."""

    memory_weight: float = 40.0
    """That of earlier blocks. Less lets a silent talker drift, and more keeps early mistakes."""
    memory_kept: float = 0.9
    """What is left of the memory after a block in which a source has its fair share."""

    floor_quantile: float = 0.06
    """A band's floor is this quantile of its levels. Higher reaches into the speech."""
    floor_spread: float = 1.5
    """Frames up to this multiple of the floor are background. More takes in reverberation."""
    floor_depth: float = 3.0
    """Frames this many times below it are a gap in the recording, and not its background."""
    floor_shares: tuple[float, float] = (0.13, 0.22)
    """Unbroken speech puts under the first share of frames on the floor, and noise over the
    second. The background's level rises from nothing between them."""
    floor_frames: float = 10.0
    """A bin trusts its own background, over its neighbours', from so many frames a channel."""
    loudest_background: float = 0.6
    """A floor with more of the power than this is the sound itself."""

    trust: float = 0.8
    """The weight of the refiner's logits against the model's own. A mean beats either."""
    spare_trust: float = 0.5
    """The same with more channels than sources, where the model is already good."""

    lead: float = 0.04
    """Seconds before a turn in which its owner may be heard. More makes overlaps of nothing."""
    tail: float = 0.3
    """The same after it, for the reverberation. More lets the next talker leak in."""
    seat_snr: float = 30.0
    """Points count toward a seat from about this multiple of the floor. Less takes in noise."""
    seat_seconds: float = 1.5
    """A person who is alone for this long is placed. Until then, any prior fills in."""
    seat_kappa: float = 20.0
    """The weight of a seat against one turn. More cannot follow a head, and less overfits."""
    latest_share: float = 0.3
    """A person is expected this far from their usual place toward that of their latest turn."""
    least_solo: float = 0.1
    """A lone talker starts with at least this share of the background's power."""
    overlap_context: int = 8
    """The frames on each side that are fitted with an overlap, for the refiner to hear."""
    overlap_iterations: int = 14
    """Enough when the places are known. More gain nothing."""
