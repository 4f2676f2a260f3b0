"""Who spoke when, and separation that is guided by it."""

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose
from scipy.signal import resample_poly
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sksep import (
    Diarizer,
    FullRankMAPSeparator,
    Prior,
    Recording,
    RoomGeometryPrior,
    Scene,
    SourceLocalizer,
    Turns,
    meeting_pipeline,
    separate,
)
from sksep.datasets import (
    draw_conversation,
    duong_scene,
    make_conversations,
    make_mixtures,
    random_scene,
    room_responses,
    table_scene,
)
from sksep.metrics import diarization_error, sdr

SCENE = table_scene(4, [20, 130, 250], t60=0.25)


@pytest.fixture(scope="module")
def meeting():
    [recording], [images] = make_conversations(SCENE, duration=24, random_state=1)
    return recording, images


@pytest.fixture(scope="module")
def found(meeting):
    return separate(meeting_pipeline(dereverberate=False), bare(meeting[0]))


def bare(recording, **known):
    return Recording(recording.audio, recording.sample_rate, **known)


def diarize(recording, *arguments):
    return Diarizer(*arguments).transform([recording])[0]


def guided(recording, **parameters):
    return FullRankMAPSeparator(**{"noise": True, **parameters}).fit_transform([recording])[0]


def outside(turns, name, n_times, margin=0.5):
    times = np.arange(n_times) / 16000
    near = [(times > a - margin) & (times < b + margin) for who, a, b in turns if who == name]
    return ~np.any(near, axis=0)


def test_the_audio_alone_gives_one_clean_track_a_person(meeting, found):
    recording, images = meeting
    assert found.names == ("talker1", "talker2", "talker3", "noise")
    assert diarization_error(recording.turns, found.turns) < 0.05
    seated = make_pipeline(RoomGeometryPrior(), FullRankMAPSeparator())
    [plain] = seated.fit_transform([recording.replace(turns=None)])
    assert sdr(images, found.images[:3]).mean() > max(sdr(images, plain).mean() + 2, 17)
    assert sdr([recording.audio - images.sum(axis=0)], found.images[3:]) > 2
    assert_allclose(found.images.sum(axis=0), recording.audio, atol=1e-5)


def test_a_silent_persons_track_is_silent(meeting, found):
    recording, _ = meeting
    for name, track in zip(SCENE.names, found.images, strict=False):
        assert (
            track[outside(recording.turns, name, len(track))].std() < 0.01 * recording.audio.std()
        )


def test_without_a_noise_image_the_talkers_keep_the_background(meeting):
    recording, images = meeting
    tracks = guided(bare(recording, turns=recording.turns), noise=False)
    assert sdr(images, tracks).mean() > 14
    talking = outside(recording.turns, "source3", recording.n_times)
    talking &= ~outside(recording.turns, "source1", recording.n_times, -0.2)
    assert tracks[2, talking].std() < 0.01 * recording.audio.std()


def test_dereverberation_is_on_and_the_images_sum_to_its_output(meeting):
    pipe = meeting_pipeline()
    result = separate(pipe, bare(meeting[0]))
    [dry] = pipe[1].transform([bare(meeting[0])])
    assert_allclose(result.images.sum(axis=0), dry.audio, atol=1e-5)
    assert sdr(meeting[1], result.images[:3]).min() > 6


def test_microphones_give_directions_and_sources_keep_their_names(meeting):
    recording, _ = meeting
    located = diarize(bare(recording, scene=Scene(SCENE.microphones)))
    assert_allclose(located.scene.azimuth, SCENE.azimuth, atol=3)
    assert located.scene.names == located.turns.names

    shuffled = Scene(SCENE.microphones, SCENE.sources[[2, 0, 1]], SCENE.room, ["c", "a", "b"])
    named = diarize(bare(recording, scene=shuffled))
    assert (named.scene, named.turns.names) == (shuffled, ("a", "b", "c"))
    assert sdr(meeting[1][[2, 0, 1]], guided(named)[:3]).min() > 12

    prior = Prior.from_responses(room_responses(shuffled), 16000)
    assert diarize(bare(recording, prior=prior)).turns.names == ("source2", "source3", "source1")


def test_the_localizer_finds_each_person_once(meeting):
    found = SourceLocalizer("auto").localize(bare(meeting[0], scene=Scene(SCENE.microphones)))
    assert_allclose(found.scene.azimuth, SCENE.azimuth, atol=3)


def test_a_users_turns_pass_through_and_are_cut_at_the_end(meeting):
    turns = Turns([*meeting[0].turns, ("source1", 23.5, 99), ("source2", 50, 60)])
    told = bare(meeting[0], turns=turns)
    assert diarize(told) is told
    result = separate(FullRankMAPSeparator(noise=True), told)
    assert max(end for _, _, end in result.turns) == 24
    with pytest.raises(ValueError, match="after the recording's end"):
        guided(bare(meeting[0], turns=Turns([("Ann", 2400, 5000)])))
    with pytest.raises(ValueError, match="the turns name 'Ann'"):
        meeting[0].replace(turns=Turns([("Ann", 0, 1)]))


def test_a_given_count_is_kept(meeting):
    assert diarize(bare(meeting[0]), 2).n_sources == 2
    with pytest.warns(UserWarning, match="asked for 6 people"):
        assert diarize(bare(meeting[0]), 6).n_sources < 6


def test_one_talker_gives_one_track_that_beats_the_microphone(meeting):
    recording, images = meeting
    alone = Recording(recording.audio - images[1:].sum(axis=0), 16000)
    result = separate(meeting_pipeline(dereverberate=False), alone)
    assert result.names == ("talker1", "noise")
    assert sdr(images[:1], result.images[:1]) > sdr(images[:1], [alone.audio]) + 2


@pytest.mark.parametrize("level", [0, 0.01])
def test_no_talker_gives_no_turns_and_a_message(level, rng):
    hiss = Recording(level * rng.normal(size=(80000, 4)), 16000)
    assert len(diarize(hiss).turns) == 0
    with pytest.raises(ValueError, match="nobody speaks"):
        separate(meeting_pipeline(), hiss)


@pytest.mark.parametrize(("channels", "cause"), [([0], "at least 2"), ([0, 0], "identical")])
def test_mono_is_refused_with_the_reason(meeting, channels, cause):
    with pytest.raises(ValueError, match=cause):
        diarize(Recording(meeting[0].audio[:, channels], 16000))


def test_people_who_all_talk_at_once_need_geometry():
    [recording], [images] = make_mixtures(duong_scene(0.13), duration=8)
    with pytest.raises(ValueError, match=r"talk at once.*sksep separate"):
        diarize(bare(recording))
    pipe = meeting_pipeline(dereverberate=False)
    for scene in recording.scene, Scene(recording.scene.microphones):
        X = [bare(recording, scene=scene)]
        assert pipe.fit(X).score(X, [images]) > 6


def test_one_loud_talker_among_several_at_once_does_not_pass_for_a_lone_one():
    [recording], _ = make_mixtures(random_scene(4, 3, 7), duration=7, max_order=10)
    placed = bare(recording, scene=Scene(recording.scene.microphones))
    assert SourceLocalizer("auto").localize(placed).scene.n_sources == 3
    assert diarize(placed).n_sources == 3


def test_heads_that_sway_stay_one_person_each():
    [recording], _ = make_conversations(SCENE, duration=30, sway=0.1, max_order=10)
    heard = diarize(bare(recording))
    assert heard.n_sources == 3
    assert diarization_error(recording.turns, heard.turns) < 0.07


def test_a_head_that_sways_far_is_known_by_its_voice_and_its_lowest_echoes():
    scene = random_scene(4, 2, random_state=27)
    [recording], _ = make_conversations(scene, duration=20, sway=0.15, max_order=8, random_state=27)
    assert diarize(bare(recording)).n_sources == 2


def test_one_name_may_have_turns_from_two_seats():
    spoken = draw_conversation(SCENE.names, duration=30, n_turns=[None] * 3)
    moved = table_scene(4, [320, 130, 250], t60=0.25)
    responses = np.stack(
        [room_responses(scene, max_order=10)[:, :2000] for scene in (SCENE, moved)]
    )
    scores = []
    for later in 0, 1:
        heard = spoken.record(
            responses, SCENE, poses=[later * (a > 15) for _, a, _ in spoken.turns]
        )
        tracks = guided(bare(heard.recording, turns=spoken.turns))
        scores.append(sdr(heard.images, tracks[:3])[0])
    assert scores[1] > scores[0] - 2


def test_a_dead_microphone_costs_a_meeting_only_itself(meeting):
    recording, images = meeting
    with pytest.warns(UserWarning, match="channel 1 is silent"):
        [tracks] = meeting_pipeline(dereverberate=False).fit_transform(
            [Recording(recording.audio * [0, 1, 1, 1], 16000)]
        )
    assert sdr(images[..., 1:], tracks[:3, :, 1:]).mean() > 15


def test_a_long_gap_the_rate_and_the_level_change_no_one(meeting, rng):
    recording, _ = meeting
    gap = 1e-4 * rng.normal(size=(16000 * 100, 4))
    audio = resample_poly(np.vstack([recording.audio, gap, recording.audio]), 1, 2) * 1e-6
    again = [(name, a + 124, b + 124) for name, a, b in recording.turns]
    heard = diarize(Recording(audio, 8000))
    assert heard.n_sources == 3
    assert diarization_error(Turns([*recording.turns, *again]), heard.turns) < 0.07


def test_disk_memory_and_any_number_of_cores_agree(meeting, found, tmp_path):
    soundfile.write(tmp_path / "meeting.wav", meeting[0].audio, 16000, "FLOAT")
    pipe = meeting_pipeline(dereverberate=False, n_jobs=1)
    on_disk = separate(pipe, Recording.open(tmp_path / "meeting.wav"))
    assert on_disk.turns == found.turns
    assert sdr(found.images, on_disk.images).min() > 60


def test_a_search_tunes_the_pipeline_in_whatever_order_y_has(meeting):
    grid = {"fullrankmapseparator__gamma": ["auto", 0.01]}
    search = GridSearchCV(
        meeting_pipeline(dereverberate=False),
        grid,
        cv=[([0], [0])],
        refit=False,
        error_score="raise",
    )
    scores = search.fit([bare(meeting[0])], [meeting[1][::-1]]).cv_results_["mean_test_score"]
    assert scores[0] > max(scores[1], 17)


def test_any_separation_says_who_spoke_when(meeting):
    recording = meeting[0].replace(turns=None)
    turns = separate(
        make_pipeline(RoomGeometryPrior(), FullRankMAPSeparator(noise=True)), recording
    ).turns
    assert turns.names == SCENE.names
    assert diarization_error(meeting[0].turns, turns) < 0.1
    assert turns == turns.merged(0.35)


def test_free_variances_are_guided_too(meeting):
    told = bare(meeting[0], turns=meeting[0].turns)
    assert sdr(meeting[1], guided(told, dictionary=None)[:3]).mean() > 14
