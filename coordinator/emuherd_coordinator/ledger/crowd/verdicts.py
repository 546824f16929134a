"""Decide which of a task's replicas to believe. Pure functions; the ledger acts on the verdict."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from emuherd_coordinator.campaign.settings import Replication
from emuherd_coordinator.ledger.states import Wants


@dataclass(frozen=True)
class Replica:
    """One result of a task, with what is known of the host that sent it.

    Attributes
    ----------
    alone
        Its host's record lets it stand without another.
    doubted
        Its host has been caught since, so its word confirms nothing.
    struck
        Its volunteer has a strike, so it stands only beside one without, or a trusted one.
    invited
        Its volunteer didn't join openly.
    """

    id: int
    host: int
    volunteer: int
    trusted: bool
    alone: bool
    doubted: bool
    struck: bool = False
    invited: bool = True


@dataclass(frozen=True)
class Verdict:
    """What to do with a task's replicas.

    Attributes
    ----------
    valid
        The replicas to accept. The one that the others were measured against comes first.
    wrong
        Those that a trusted host or a quorum contradicts.
    unfounded
        Those from a host that was caught, with nobody else to vouch for them.
    wants
        The attempt that is needed before any can be accepted.
    """

    valid: Sequence[Replica] = ()
    wrong: Sequence[Replica] = ()
    unfounded: Sequence[Replica] = ()
    wants: Wants | None = None


def judge(
    replicas: Sequence[Replica],
    disputes: Collection[tuple[int, int]],
    policy: Replication,
    *,
    spot_check: bool,
) -> Verdict:
    """Decide which replicas are valid, or which attempt is needed first.

    `replicas` are oldest first, and `disputes` the pairs of their ids that disagree.
    """

    def agree(one: Replica, other: Replica) -> bool:
        return (min(one.id, other.id), max(one.id, other.id)) not in disputes

    def backers(replica: Replica) -> set[int]:
        return {r.volunteer for r in replicas if not r.doubted and agree(replica, r)}

    unfounded = [r for r in replicas if r.doubted and not backers(r) - {r.volunteer}]
    live = [r for r in replicas if r not in unfounded]
    disputed = any(not agree(one, other) for one in live for other in live)
    anchors = [r for r in live if r.trusted]
    # A majority may be one person with two names, so only a trusted host ends a dispute.
    if not anchors and policy.spot_checks and (spot_check or disputed):
        return Verdict(unfounded=unfounded, wants=Wants.TRUSTED)
    quorum = max(policy.quorum, 2) if disputed else policy.quorum
    backed = [r for r in live if not r.doubted and len(backers(r)) >= quorum]
    lone = [r for r in live if r.alone and not (r.doubted or disputed)]
    anchors += [r for r in live if r in (*backed, *lone) and not r.struck]
    if not anchors and backed:  # There may be nobody else to ask.
        if policy.spot_checks:
            return Verdict(unfounded=unfounded, wants=Wants.TRUSTED)
        anchors = backed
    if not anchors:
        return Verdict(unfounded=unfounded, wants=Wants.REPLICA if live else Wants.FIRST)
    others = [r for r in live if r != anchors[0]]
    return Verdict(
        valid=[anchors[0], *(r for r in others if agree(anchors[0], r))],
        wrong=[r for r in others if not agree(anchors[0], r)],
        unfounded=unfounded,
    )


def chance_to_stand_alone(streak: int, policy: Replication, *, vouched: bool) -> float:
    """The probability that a host's next result needs no replica.

    This is BOINC's rule: after a run of confirmed results, one in that many is still replicated.
    Accomplices can give each other a run, so a trusted host must have confirmed part of it.
    """
    proven = streak >= policy.trust_after and (vouched or not policy.spot_checks)
    return 1 - 1 / streak if proven else 0.0


def chance_of_spot_check(delivered: int, policy: Replication) -> float:
    """The probability that a trusted host computes a host's next result again.

    A new or caught host's next result is checked, and the rate then falls to the campaign's.
    """
    return max(policy.spot_checks, 1 / (1 + delivered)) if policy.spot_checks else 0.0
