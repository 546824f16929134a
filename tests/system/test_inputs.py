"""What an analysis downloads, from a real server."""

import pytest
from safetensors.numpy import load

from tests.campaigns import NO_AUTOMATIC_TRAINING, query, toy_campaign, toy_payload
from tests.hosts import HandHost
from tests.programs import wait_until


@pytest.mark.needs("redis")
def test_an_analysis_downloads_only_the_outputs_that_it_reads(programs):
    path, extra = programs.folder / "campaign", NO_AUTOMATIC_TRAINING
    folder = toy_campaign(path, (1,), "ballast = 100_000", extra, holdout=False)
    programs.emuherd("submit", folder)
    host = HandHost(programs.serve(folder), programs.invite(folder, "--trusted"), "own")
    first = host.lease()
    whole = toy_payload(first.assignments[0], None)
    assert host.upload(first.id, first.assignments[0].attempt, whole).status == 200

    host.beat(kinds={"toy_total": 1})
    ((lease,),) = wait_until(lambda: query(folder, "SELECT id FROM leases WHERE state = 'offered'"))
    (analysis,) = host.client.claim(lease).assignments
    (digest,), (outputs,) = analysis.inputs, analysis.job.given_outputs
    part = host.client.fetch_outputs(lease, digest, outputs)
    assert load(part).keys() == {"curve"}
    assert (load(part)["curve"] == load(whole)["curve"]).all()
    assert len(part) <= 1e6 * analysis.job.input_megabytes < len(whole) / 100
