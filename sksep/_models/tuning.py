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

    n_iter: int = 34
    """Half as many cost about half a dB, and more gain next to nothing."""
    n_waiting: int = 4
    """The covariances wait this long, or they would learn from variances that are still even."""
    n_free: int = 1
    """The last iteration has free variances, which fit what atoms cannot. More gain nothing."""
    beside: float = 0.4
    """An activation hears each neighbouring frame at this weight. More blurs consonants."""
    tails: tuple[float, float] = (1.0, 0.1)
    """How far a source rings on, where it lasts and where it stops. More suits long echoes only."""

    haste: float = 0.25
    """The activations' steps are longer by this share. More makes them swing on clean sound."""
    inertia: tuple[float, float] = (0.5, 0.95)
    """What holds a covariance back: frames in all, and for each one heard. Less swings too."""
    damping: float = 0.2
    """v and R both mend an error of level, so R gives up this share. More slows a large array."""

    n_sketched: int = 128
    """The atoms of a dictionary's sketch. Half as many cost 0.1 dB."""
    fine_share: float = 0.2
    """The share of the sampled passes with the whole dictionary. One costs three with a sketch."""
    sampling: int = 90
    """A sample has at least this over its width of a band's bins: all, up to about 2 kHz."""
    fewest_bins: int = 2
    """Those of the widest bands. One bin alone is too noisy a sample."""
    components: tuple[tuple[int, int], tuple[int, int]] = ((7, 3), (8, 4))
    """Those of the rough and of the fine sample: at least so many, and so many beyond the sources.
    Fewer cannot null a source's echoes. More are slow, and overfit a large array."""
    frames_a_channel: float = 3
    """With fewer frames, the weaker components never join: nothing could be learned of them."""
    n_whole: int = 3
    """The last passes have every bin and component. Fewer leave their covariances unsettled."""
    n_catching_up: int = 1
    """In the first of those, the activations wait, or the newcomers would mislead them."""

    n_adaptive: int = 8
    """The atoms that each source learns from the recording, for music and machines."""
    adaptive_start: float = 0.15
    """Their first power, over the dictionary's. More, and they take over speech too."""
    foreign_shares: tuple[float, float] = (0.45, 0.75)
    """They supply under half of speech and machines, and over 0.8 of sustained notes. The hedge
    rises between these."""
    hedge: float = 0.7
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
    mixture_share: float = 0.15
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
    solo_iterations: int = 1
    """Those of a stretch with one talker. More gain nothing."""
    least_solo: float = 0.1
    """A lone talker starts with at least this share of the background's power."""
    overlap_context: int = 2
    """The frames on each side that are fitted with an overlap, for the refiner to hear. Eight gain
    under 0.1 dB, and make a meeting a sixth slower."""
    overlap_iterations: int = 10
    """Enough when the places are known. Half as many cost 0.1 dB, and more gain nothing."""
    beamformed: float = 0.6
    """A beamformer's share of a dry track. Less leaves holes that cost words, and more, noise."""
