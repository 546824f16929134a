"""Decide which of a task's replicas to believe. Pure functions; the ledger acts on the verdict."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from emuherd_coordinator.campaign.settings import Replication
from emuherd_coordinator.ledger.states import Wants


@dataclass(frozen=True)
class Replica:
    id: int
    host: int
    volunteer: int
    trusted: bool
    #: Its host's record lets it stand without another.
    alone: bool
    #: Its host has been caught since, so its word confirms nothing.
    doubted: bool
    #: Its volunteer has a strike, so it stands only beside one without, or a trusted one.
    struck: bool = False
    #: Its volunteer didn't join openly.
    invited: bool = True


@dataclass(frozen=True)
class Verdict:
    #: The one that the others were measured against comes first.
    valid: Sequence[Replica] = ()
    #: Contradicted by a trusted host or a quorum.
    wrong: Sequence[Replica] = ()
    #: From a host that was caught, with nobody else to vouch for it.
    unfounded: Sequence[Replica] = ()
    wants: Wants | None = None


def judge(
    replicas: Sequence[Replica],
    disputes: Collection[tuple[int, int]],
    policy: Replication,
    *,
    spot_check: bool,
) -> Verdict:
    """`replicas` are oldest first, and `disputes` the pairs of their ids that disagree."""

    def agree(one: Replica, other: Replica) -> bool:
        return (min(one.id, other.id), max(one.id, other.id)) not in disputes

    def backers(replica: Replica) -> set[int]:
        return {each.volunteer for each in replicas if not each.doubted and agree(replica, each)}

    unfounded = [each for each in replicas if each.doubted and not backers(each) - {each.volunteer}]
    live = [each for each in replicas if each not in unfounded]
    disputed = any(not agree(one, other) for one in live for other in live)
    anchors = [each for each in live if each.trusted]
    # A majority may be one person with two names, so only a trusted host ends a dispute.
    if not anchors and policy.spot_checks and (spot_check or disputed):
        return Verdict(unfounded=unfounded, wants=Wants.TRUSTED)
    quorum = max(policy.quorum, 2) if disputed else policy.quorum
    backed = [each for each in live if not each.doubted and len(backers(each)) >= quorum]
    lone = [each for each in live if each.alone and not (each.doubted or disputed)]
    anchors += [each for each in live if each in (*backed, *lone) and not each.struck]
    if not anchors and backed:  # There may be nobody else to ask.
        if policy.spot_checks:
            return Verdict(unfounded=unfounded, wants=Wants.TRUSTED)
        anchors = backed
    if not anchors:
        return Verdict(unfounded=unfounded, wants=Wants.REPLICA if live else Wants.FIRST)
    others = [each for each in live if each != anchors[0]]
    return Verdict(
        valid=[anchors[0], *(each for each in others if agree(anchors[0], each))],
        wrong=[each for each in others if not agree(anchors[0], each)],
        unfounded=unfounded,
    )


def chance_to_stand_alone(streak: int, policy: Replication, *, vouched: bool) -> float:
    """BOINC's rule: after a run of confirmed results, one in that many is still replicated.

    Accomplices can give each other a run, so a trusted host must have confirmed part of it.
    """
    proven = streak >= policy.trust_after and (vouched or not policy.spot_checks)
    return 1 - 1 / streak if proven else 0.0


def chance_of_spot_check(delivered: int, policy: Replication) -> float:
    """A new or caught host's next result is checked, and the rate then falls to the campaign's."""
    return max(policy.spot_checks, 1 / (1 + delivered)) if policy.spot_checks else 0.0
