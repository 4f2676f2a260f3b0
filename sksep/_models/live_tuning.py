"""The tuned constants of the live separator, each with what it trades against what.

They were chosen on training voices in simulated rooms.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class LiveTuning:
    """Times and the weights of priors are in seconds, so they hold at any latency."""

    n_iter: int = 5
    """The updates of a frame's activations. Twice as many gain a few tenths of a dB."""
    carried: float = 0.4
    """The share of the activations that starts from the last frame. More holds on to mistakes."""
    bluntness: float = 0.008
    """The loading of every R in those updates. Less lets a talker who has been learned swallow
    a neighbour who has not, and more costs a compact array when all talk at once."""
    blunt_seconds: float = 0.05
    """It is halved once every place has had this much of onsets. More costs in overlaps."""
    seat_channels: int = 4
    """Those that the updates hear, with seats from geometry. More favour a learned seat too."""

    floor: float = 1.5
    """The background's variance, over the least power of late. More takes in reverberation."""
    audible: float = 4.0
    """A point teaches from this multiple of the floor on. Less lets noise into the places."""
    least_sound: float = 0.02
    """A frame with less than this share of audible points is a pause."""

    compression: float = 0.5
    """A point tells who talks by this power of its level. More lets the low bins decide, which
    tell least of direction."""
    gate_seconds: float = 0.1
    """How long that evidence lasts. More cuts off the start of a turn."""
    gate_share: float = 0.15
    """A source with this share of the leader's evidence is half shut. More mutes a soft talker in
    an overlap, and less lets the silent ones take up the reverberation."""
    least_gate: float = 0.1
    """A source that is shut further than this learns nothing."""

    kappa: float = 0.13
    """The prior's weight. Less lets the first talker's place swallow the others."""
    measured_kappa: float = 1.0
    """That of a measured prior."""
    free_kappa: float = 0.128
    """That of a place's own trend, where there is no prior."""
    memory: float = 4.0
    """How much of its own speech a place remembers. Less follows a head, but is noisier."""
    direction_error: float = 3.0
    """The blur of a prior from geometry, in degrees."""
    loading: float = 0.0015
    """Allows for errors of gain and phase in M. More blinds a compact array at low frequencies."""

    trend_hz: float = 130.0
    """With no prior, a place leans on its own bins within this width. More blurs a wide array."""
    room_hz: float = 200.0
    """The width over which the room's covariance is smoothed, to rid it of any seat's echoes."""
    room_kappa: float = 0.064
    """The weight of that covariance in a trend."""
    strange_share: float = 0.35
    """Onsets count toward a newcomer while more than this share of them fits no place."""
    newcomer_proof: float = 0.001
    """The excess that takes a place. More is late, and less gives one person two places."""
    newcomer_seconds: float = 1.6
    """How long that excess lasts."""
    faint: float = 0.18
    """Sound under this share of the talkers' amplitude takes no place. More is late for a soft
    voice, and less gives a place to a fan that is switched on."""
    talking: float = 0.03
    """A source talks if it has this share of the points that an onset could have."""

    track_seconds: float = 0.4
    """How long a direction is heard. More lags behind a walker, and less jitters."""
    reach: float = 8.0
    """How far a talker is looked for, in degrees. More may jump to an echo, and less lags."""
    first_step: float = 10.0
    """A talker has left their seat after so many degrees. Less forgets seats for nothing."""
    next_step: float = 3.0
    """The same for one who has just moved."""
    walk_seconds: float = 2.0
    """How long a talker who has moved is expected to go on."""
    stale_degrees: float = 6.0
    """What was learned of a place fades by 1/e with a move of this size."""
    support_seconds: float = 0.1
    """How long onsets vouch for a seat. More holds back the start of a turn."""
    settling: float = 0.04
    """Until a seat has had this much of onsets, the others may not learn what comes from it.
    Less lets the first talker's place swallow the rest, and more slows learning in overlaps."""
