"""From the parts that are due and what is on offer, to one order; and whether its outcome is acceptable."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..._core.enforcement import Refused
from ..._core.packages.installed import Package
from ..._core.packages.manager import Transaction, unused_note
from ..._core.packages.offers import Offer, Order, newest
from ..._core.text import matches, some, version_key
from .part import Member, Part, Requirements

KERNELS = ("linux-image-[0-9]*", "linux-image-unsigned-[0-9]*", "kernel-core", "kernel-*-core")
# dnf keeps a few versions of these, and drops the oldest.
HEADERS = ("kernel-devel", "kernel-*-devel")


def _lacking(part: Part, member: Member, offers: Sequence[Offer]) -> str:
    others = {part.version_of(each) or each.version for each in offers if part.stem(each.name) in member.stems}
    shown = sorted(others, key=version_key, reverse=True)
    return f"{member.purpose} ({' or '.join(member.stems)}; on offer: {some(shown) or 'no version'})"


class _Choice:
    def __init__(self, part: Part, offers: Sequence[Offer]) -> None:
        self.part = part
        self.offers = offers
        origins = part.origins()
        self.own = [offer for offer in offers if offer.repository in origins]
        part.study(self.own)
        by_name: dict[str, list[Offer]] = {}
        for offer in filter(part.accepts, self.own):
            by_name.setdefault(offer.name, []).append(offer)
        self.accepted = [best for each in by_name.values() if (best := newest(each, part.state["database"]))]

    def _best(self, offers: Iterable[Offer]) -> Offer | None:
        present = {each.name for each in self.part.installed}
        return min(offers, key=lambda offer: (offer.name not in present, self.part.rank(offer.name)), default=None)

    def for_member(self, member: Member) -> Offer | None:
        part = self.part
        for stem in member.stems:
            if found := self._best(offer for offer in self.accepted if part.fills(member, offer, stem)):
                return found
        if member.own_version is None:
            return None
        for pool in (self.own, self.offers):
            if found := newest(
                (each for each in pool if part.fills(member, each) and not part.is_tied(each)), part.state["database"]
            ):
                return found
        return None

    def successor(self, package: Package) -> Offer | None:
        stem = self.part.stem(package.name)
        alike = [offer for offer in self.accepted if self.part.stem(offer.name) == stem]
        same = [offer for offer in alike if offer.name == package.name]
        return self._best(same or alike) if self.part.follows(package) else None


def order_for(part: Part, offers: Sequence[Offer], ignored: Sequence[str], requirements: Requirements) -> Order:
    choice, beyond = _Choice(part, offers), part.beyond_the_set(offers, requirements)
    chosen = {
        member: next((each for each in beyond.install if part.fills(member, each)), None) or choice.for_member(member)
        for member in part.members
    }
    lacking = [_lacking(part, member, choice.own) for member in part.missing() if not chosen[member]]
    if lacking:
        where = some([each.url for each in part.repositories()]) if part.is_from_vendor else "the host's repositories"
        raise Refused(
            f"{part} is not whole in {where}. Missing: {'; '.join(lacking)}. "
            f"Change {part.variable}, or complete the repository.{unused_note(ignored)}"
        )
    successors = [choice.successor(each) for each in part.installed if part.is_tied(each) or part.is_companion(each)]
    install = {offer.name: offer for offer in (*successors, *chosen.values(), *beyond.install) if offer}
    present = {(each.name, each.version) for each in part.installed}
    remove = [
        each
        for each in part.installed
        if part.is_tied(each)
        and not part.fits(each)
        # An interrupted dnf leaves the old version listed beside the new.
        and (each.name not in install or install[each.name][:2] in present)
    ]
    preferred = {**{offer.name: offer for offer in (*choice.accepted, *beyond.preferred)}, **install}
    barred = [
        offer
        for offer in offers
        if offer != preferred.get(offer.name) and (offer.name in preferred or part.is_tied(offer))
    ]
    return Order(list(install.values()), sorted({*remove, *beyond.remove}), list(preferred.values()), barred)


def check_outcome(parts: Sequence[Part], order: Order, transaction: Transaction, held: Sequence[str]) -> None:
    """A resolver does whatever satisfies the request. Refuse all that goes beyond it, or falls short."""
    coming = {offer.name: offer for offer in transaction.installs}
    gone = [Offer(*each) for each in transaction.removes]
    kernels = [name for name in coming if matches(name, KERNELS)]
    if kernels and not any(part.is_precompiled for part in parts):
        raise Refused(f"the change would also install a kernel ({some(kernels)}). Update the kernel first.")
    others = [
        each.name
        for each in gone
        if not matches(each.name, HEADERS) and not any(part.may_remove(each) for part in parts)
    ]
    if others:
        raise Refused(f"the change would also remove {some(others, 10)}. If that is wanted, remove them first.")
    if touched := sorted({*coming, *(each.name for each in gone)} & set(held)):
        raise Refused(
            f"the change would replace or remove {some(touched)}, which is locked. Unlock it, or update it first."
        )
    present = {(each.name, each.version) for each in order.installed}
    wrong = [
        f"{offer.name} {offer.version}"
        for offer in order.install
        if offer[:2] not in present and coming.get(offer.name, offer._replace(version=""))[:2] != offer[:2]
    ]
    for part in parts:
        origins = [*part.origins(), *part.also_in]
        wrong += [
            f"{offer.name} {offer.version}"
            for offer in transaction.installs
            if part.is_tied(offer) and not (part.fits(offer) and offer.repository in origins)
        ]
    if wrong:
        raise Refused(f"the package manager would not take the set from its source as it was ordered: {some(wrong)}.")
