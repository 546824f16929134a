"""Whatever a stranger sends gives a refusal of ours or a sound value, and never another error."""

import io
import json
from contextlib import suppress

import h5py
import numpy as np
import pytest
import safetensors.numpy
import toy_jobs
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

import emuherd
from emuherd.errors import InputError
from emuherd.jobs import results
from emuherd.jobs.kind import builtin_kinds
from emuherd.prediction import emulator_file
from emuherd.protocol import frames
from emuherd.protocol.join_link import Address, JoinLink
from emuherd.protocol.messages import Heartbeat, QueueAddress
from emuherd.protocol.uploads import DamagedUploadError, Upload, pack, unpack
from emuherd.protocol.work import Assignment, Limits, Outcome
from emuherd_coordinator.campaign.templates import template_text
from emuherd_coordinator.server.heartbeats import HeartbeatCounter, answer_heartbeat
from emuherd_coordinator.storage.folder import Folder, create_folder
from emuherd_worker.execution.machine import abilities
from emuherd_worker.volunteer.allowance import Allowance
from emuherd_worker.volunteer.preferences import Preferences
from emuherd_worker.volunteer.vetting import vet
from tests.campaigns import ABLE, Crowd
from tests.faults.audit import broken_rules

MANY = settings(max_examples=300)
ODD = st.sampled_from(
    [
        None,
        True,
        0,
        1,
        2,
        -1,
        0.5,
        7,
        10**6,
        2**63,
        1e308,
        -1e308,
        1e-320,
        "",
        "k",
        "z",
        "\0",
        "none",
    ]
)
JUNK = ODD | st.lists(ODD, max_size=3) | st.dictionaries(st.sampled_from(["a", "k", "range"]), ODD)
DATA = st.data()


def mutated(value, data):
    """With one thing changed, dropped or repeated, at any depth."""
    if not isinstance(value, dict | list) or not value or data.draw(st.integers(0, 9)) == 9:
        return data.draw(JUNK)
    copy = value.copy()
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    if (how := data.draw(st.integers(0, 9))) == 9:
        del copy[key]
    elif how == 8 and isinstance(value, list):
        copy.append(value[key])
    else:
        copy[key] = mutated(value[key], data)
    return copy


@MANY
@given(st.integers(0, 150), st.integers(0, 5), st.text(max_size=5))
def test_a_join_link(place, cut, junk):
    text = str(JoinLink(Address("2001:db8::1", 8350, True), "a" * 32, "b" * 64))
    with suppress(InputError):
        link = JoinLink.parse(text[:place] + junk + text[place + cut :])
        assert JoinLink.parse(str(link)) == link


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    crowd = Crowd(tmp_path_factory.mktemp("crowd"), tiers=(400,))
    return crowd, crowd.join()


@MANY
@given(DATA)
def test_a_heartbeat(crowd, data):
    crowd, host = crowd
    beat = Heartbeat(abilities=ABLE, held={"0" * 32}, progress={1: 0.5}).model_dump(mode="json")
    try:
        beat = Heartbeat.model_validate_json(json.dumps(mutated(beat, data)))
    except ValidationError:
        return
    crowd.now += 7
    crowd.scheduler.record_heartbeat(host, beat.abilities, beat.held, beat.progress)
    crowd.scheduler.offer_leases()
    with crowd.folder.ledger.reading() as db:
        queue = QueueAddress(host=None, port=1, encrypted=True)
        answer_heartbeat(db, host, beat, queue, HeartbeatCounter(), crowd.now)
    assert broken_rules(crowd.path) == []


@pytest.fixture(scope="module")
def assignments(tmp_path_factory):
    found = []
    for template in ("mira-titan-nonlinear", "planck"):
        create_folder(path := tmp_path_factory.mktemp("jobs"), template_text(template))
        campaign = Folder(path).campaign
        usual = {"attempt": 1, "parameters": campaign.space.sample(1, 0)[0]}
        usual["limits"] = Limits(seconds=1, megabytes=1)
        found += [
            Assignment(job=job, inputs=["0" * 64] * len(job.sources), **usual).model_dump(
                mode="json"
            )
            for job in (entry.job for entry in campaign.jobs.values())
        ]
    return found


@MANY
@given(DATA)
def test_an_assignment(assignments, data):
    allowance = Allowance(Preferences(), abilities(1, 4000, 1000, builtin_kinds()), None)
    given = data.draw(st.sampled_from(assignments))
    given = (
        given | {"job": mutated(given["job"], data)}
        if data.draw(st.booleans())
        else mutated(given, data)
    )
    try:
        assignment = Assignment.model_validate_json(json.dumps(given))
    except ValidationError:
        return
    with suppress(InputError):
        assert vet(assignment, allowance).job.spec.memory() <= 4000


@MANY
@given(DATA)
def test_a_result(data):
    outputs = {each.name: each for each in toy_jobs.Toy().outputs({})}
    payload = safetensors.numpy.save({"curve": np.ones(21), "offset": np.asarray(1.0)})
    end = 8 + int.from_bytes(payload[:8], "little")
    header = json.dumps(mutated(json.loads(payload[8:end]), data)).encode()
    with suppress(results.BadResultError):
        found = results.decode(len(header).to_bytes(8, "little") + header + payload[end:], outputs)
        assert found["curve"].tolist() == [1] * 21


@MANY
@given(DATA, st.integers(0, 300), st.binary(max_size=8))
def test_an_upload(data, place, junk):
    upload = Upload.of("a" * 32, 1, Outcome(seconds=1, elapsed=1), b"result")
    whole = pack(upload, b"result")
    for content in (
        frames.packed(json.dumps(mutated(upload.model_dump(), data)).encode(), b"result"),
        whole[:place] + junk + whole[place + len(junk) :],
    ):
        with suppress(DamagedUploadError):
            assert unpack(io.BufferedReader(io.BytesIO(content)), 1000)[1] == b"result"


@pytest.fixture(scope="module", params=["gaussian_process", "polynomial"])
def stored(request, tmp_path_factory):
    a, b = np.random.default_rng(0).random((2, 20))
    curves = {"y": [toy_jobs.curve(*each)[:7] for each in zip(a, b, strict=True)]}
    path = tmp_path_factory.mktemp("file") / "emulator.h5"
    emuherd.fit({"a": a, "b": b}, curves, {"k": np.arange(1, 8)}, model=request.param).save(path)
    return emulator_file._read_arrays(path)


@MANY
@given(DATA)
def test_an_emulator_file_with_a_true_checksum(stored, tmp_path, data):
    arrays, name = dict(stored), data.draw(st.sampled_from(["description"] * 20 + list(stored)))
    if name == "description":
        whole = json.loads(arrays[name].tobytes())
        key = data.draw(st.sampled_from(["space", "observables"]))
        whole[key] = mutated(whole[key], data)
        arrays[name] = np.frombuffer(json.dumps(whole).encode(), np.uint8)
    else:
        ways = [lambda a: a[:-1], lambda a: a[..., :-1], lambda a: a[None], np.ravel, np.zeros_like]
        arrays[name] = np.ascontiguousarray(
            data.draw(st.sampled_from(ways))(np.atleast_1d(arrays[name]))
        )
    with h5py.File(tmp_path / "forged.h5", "w") as file:
        file.update(arrays)
        file.attrs.update(format=np.bytes_(emulator_file.FORMAT), format_version=3)
        file.attrs["sha256"] = np.bytes_(emulator_file._checksum(arrays))
    try:
        emulator = emuherd.load(tmp_path / "forged.h5")
    except emuherd.EmulatorFileError:
        return
    with np.errstate(all="ignore"), suppress(emuherd.ParameterError):
        for point in emulator.space.sample(1, 0):
            for predictor in emulator.values():
                assert (
                    predictor(point).shape
                    == predictor.std(point).shape
                    == predictor.observable.shape
                )
