"""Names from counts, for the labels and the tracks that have no usable timing."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from noctule.bundle.gaps import Floats
from noctule.pdw import Pdws
from noctule.tracking.grouping import Grouping, select
from noctule.tracking.naming import tuning
from noctule.tracking.naming.batch import Backoff, Batch
from noctule.tracking.naming.counting import sum_by, tally
from noctule.tracking.naming.library import Cells, Indices, Library, likelihoods
from noctule.tracking.naming.opinions import Judge, Opinion
from noctule.tracking.naming.presence import Finding, Presence
from noctule.tracking.naming.rhythm import Rhythm
from noctule.tracking.naming.roster import Roster, Standing
from noctule.tracking.tracks import NO_LABEL, NOBODY, SLOTS, Life

_GOLDEN = 0.6180339887498949
_BALANCINGS = 12  # rounds that restore the totals


class Census:
    """Counts say which labels are on air. A track that is one train gets one of them; other pulses are shared out."""

    def __init__(self, library: Library, roster: Roster, judge: Judge) -> None:
        self._library, self._roster, self._judge, self._tracks = library, roster, judge, roster.tracks
        self._counted_as = self._tracks.label.copy()  # the engine may name a track otherwise
        self._most_confidence = np.ones(SLOTS)
        self._unjudged_s, self._backoff = 0.0, Backoff()
        self._allowed, self._was_followed = np.zeros((2, len(library.timed)), bool)
        self.allow(library.is_emitter & ~library.timed)
        self._tracks.on_merge.append(self._merge)
        self._tracks.on_free.append(self._forget)

    @cached_property
    def _presence(self) -> Presence:
        return Presence(self._library.footprints)

    def allow(self, labels: NDArray[np.bool_]) -> None:
        """Counts may name these labels."""
        if (labels != self._allowed).any():
            self._allowed, self._is_gated = labels, self._library.cells_of(labels)
        self.is_needed = bool(labels.any())

    def settle(self, batch: Batch, heard: Indices, seconds: float, last: bool) -> None:
        roster, tracks = self._roster, self._tracks
        is_counted = roster.is_loose() | (roster.standing == Standing.COUNTED)
        rows = batch.rows_where(is_counted)
        cells = batch.cells(rows)
        self._unjudged_s += seconds
        if not len(select(cells, self._is_gated)):
            return
        slots = np.flatnonzero((self._counted_as != NO_LABEL) & (roster.standing == Standing.COUNTED))
        is_followed = np.zeros(len(self._allowed), bool)
        is_followed[self._counted_as[slots[tracks.life[slots] != Life.ENDED]]] = True
        for label in np.flatnonzero(self._presence.on & ~is_followed & self._was_followed).tolist():
            self._presence.forget(label)
        self._was_followed = is_followed
        finding = self._presence.update(batch.pdws, rows, cells, self._unjudged_s, last, self._allowed)
        self._unjudged_s = 0.0

        for slot in slots[roster.undecided[slots]].tolist():
            if (heir := finding.heirs.get(int(self._counted_as[slot]))) is not None:
                self._name(slot, heir, finding, batch.t)
        heard = heard[is_counted[heard]]
        if (finding.present & ~is_followed).any() and self._backoff.is_due(int((finding.present & ~is_followed).sum())):
            for slot, own in batch.rows_of(
                heard[roster.is_train[heard] & (roster.standing[heard] == Standing.COUNTED)]
            ):
                roster.is_train[slot] = Rhythm(batch.sample(slot, own)).is_one  # a second train may have joined it
        if finding.present.any():
            held = select(cells, self._library.cells_of(finding.present))
            owner = batch.owner.take(rows.take(held))
            trains = heard[roster.is_train[heard]]
            is_held = tally(owner, SLOTS)[trains] >= tuning.HELD / 2 * np.minimum(batch.heard[trains], tuning.SAMPLE)
            self._name_trains(batch, trains[is_held], finding)
            if len(shared := held.take(select(batch.owner.take(rows.take(held)), is_counted & ~roster.is_train))):
                self._share_out(batch, rows.take(shared), cells.take(shared), finding)
        if finding.hinted.any():
            held = select(cells, self._library.cells_of(finding.hinted))
            self._keep_early(batch, rows.take(held), cells.take(held), finding)

        slots = np.flatnonzero((self._counted_as != NO_LABEL) & (roster.standing == Standing.COUNTED))
        slots = slots[finding.present[self._counted_as[slots]] | last]
        labels = self._counted_as[slots]
        for slot in slots[finding.present[labels] & (tracks.life[slots] == Life.TENTATIVE)].tolist():
            roster.prove(slot)
        tracks.name_confidence[slots] = np.minimum(finding.confidence[labels], self._most_confidence[slots])
        roster.undecided[slots] = finding.undecided[labels]
        roster.undecided[[slot for slot in slots[finding.undecided[labels]].tolist() if slot in tracks.identity]] = (
            False
        )

    def _keep_early(self, batch: Batch, rows: Indices, cells: Cells, finding: Finding) -> None:
        """A slow emitter's first pulses wait in a tentative track, so that they count once there are enough."""
        f, tracks, loose = self._library.footprints, self._tracks, np.flatnonzero(batch.owner.take(rows) == NOBODY)
        entries = np.flatnonzero(finding.hinted[f.emitter])
        entries = entries[np.argsort(f.mass[entries], kind="stable")]
        likeliest = np.full(f.cells, NO_LABEL)
        likeliest[f.cell[entries]] = f.emitter[entries]  # of repeated indices, the last is written
        label = likeliest.take(cells.take(loose))
        pulses = np.bincount(label + 1)[1:]
        for each in np.flatnonzero((pulses > 0) & (pulses < tuning.EARLY_PULSES)).tolist():
            slot = self._track_of(each, None, finding, batch.t, may_open=False)
            if slot is None and (slot := self._roster.open(None, batch.t)) is not None:
                tracks.life[slot], self._roster.undecided[slot], self._counted_as[slot] = Life.TENTATIVE, True, each
                self._roster.name(slot, Opinion(each, 0.5, each, None), Standing.COUNTED, batch.t)
            if slot is not None and self._roster.undecided[slot] and tracks.total[slot] < tuning.EARLY_PULSES:
                batch.owner[rows[loose[label == each]]] = slot

    def _name_trains(self, batch: Batch, slots: Indices, finding: Finding) -> None:
        """Those of these tracks whose label is not on air get the one that suits their pulses best."""
        labels = self._counted_as[slots]
        slots = slots[(labels == NO_LABEL) | ~finding.present[labels]]
        for slot, rows in batch.rows_of(slots):
            sample = batch.pdws[rows[-tuning.SAMPLE :]]
            gated = self._library.gated(sample)
            pulses = np.bincount(gated.row) / len(sample)
            is_possible = finding.present[gated.labels] & (pulses @ (gated.mass > 0) >= tuning.HELD)
            if not is_possible.any():
                continue
            nats = pulses @ np.log(likelihoods(gated.mass[:, is_possible])) * min(len(sample), tuning.FOOTPRINT_PULSES)
            label = int(gated.labels[is_possible][nats.argmax()])
            if self._is_mixed(slot, gated.mass[:, is_possible], pulses):
                self._roster.is_train[slot] = False
                continue
            if self._counted_as[slot] == NO_LABEL or self._tracks.name_confidence[slot] < tuning.SETTLED:
                against = np.full(len(gated.labels), -np.inf)
                against[is_possible] = nats - nats.max()
                self._name(slot, label, finding, batch.t, sample, against)
            elif (heir := self._track_of(label, slot, finding, batch.t, behind=slot)) is not None:
                batch.owner[rows] = heir  # one look-alike has stopped, and another has taken over

    def _is_mixed(self, slot: int, mass: Floats, pulses: Floats) -> bool:
        """Whether a second label has much of these pulses, with no track on another bearing to account for it."""
        mass, weights = mass + 1e-12, np.full(mass.shape[1], 1 / mass.shape[1])
        for _ in range(_BALANCINGS if len(weights) > 1 else 0):
            weights = weights * (pulses / (mass @ weights) @ mass)
        others = np.flatnonzero(self._roster.standing[: self._tracks.used] == Standing.COUNTED)
        return bool(weights.max() < tuning.ONE_LABEL and self._roster.are_near(slot, others).all())

    def _share_out(self, batch: Batch, rows: Indices, cells: Cells, finding: Finding) -> None:
        f, owner = self._library.footprints, batch.owner.take(rows)
        luck = np.asarray(np.arange(len(rows)) * _GOLDEN, float)
        luck -= np.floor(luck)
        label = self._draw(cells, luck, finding)
        # The tracker has kept most noise out of its tracks, so what noise there is lies among the pulses of none.
        loose = np.flatnonzero((owner == NOBODY) & (label != NO_LABEL))
        noise_share = finding.noise[cells[loose]] / tally(cells[loose], f.cells)[cells[loose]]
        label[loose[luck[loose] * 89 % 1 < noise_share]] = NO_LABEL

        hosts, grouping = np.flatnonzero(tally(owner.compress(label != NO_LABEL), SLOTS)[:NOBODY]), Grouping(owner)
        for slot in hosts[self._counted_as[hosts] == NO_LABEL].tolist():
            own = grouping.rows(slot)
            votes = np.bincount(label[own] + 1, minlength=2)[1:]
            if 2 * votes.sum() >= batch.heard[slot]:
                is_pure = votes.max() >= tuning.PURE * votes.sum()
                sample = batch.pdws[rows[own[-tuning.SAMPLE :]]] if is_pure else None
                self._name(slot, int(votes.argmax()), finding, batch.t, sample)

        moved = np.flatnonzero((label != NO_LABEL) & (label != self._counted_as.take(owner)))
        label, owner, track = label[moved], owner[moved], np.full(f.labels, -1)
        drawn, expected = np.bincount(label, minlength=f.labels), sum_by(f.emitter, finding.expected, f.labels)
        for each in np.flatnonzero(drawn).tolist():
            host = int(owner[(label == each).argmax()])
            is_spoken_for = drawn[each] < expected[each] / 2  # by trains that go under other names
            slot = self._track_of(each, None if host == NOBODY else host, finding, batch.t, may_open=not is_spoken_for)
            track[each] = -1 if slot is None else slot
        batch.owner[rows[moved]] = np.where(track[label] < 0, owner, track[label])

    def _draw(self, cells: Cells, luck: Floats, finding: Finding) -> Indices:
        """A label for each pulse: nearly always the likeliest in its cell, yet in the numbers that the counts show."""
        f = self._library.footprints
        entries = np.flatnonzero(finding.present[f.emitter] & (finding.expected > 0) & (finding.counts[f.cell] > 0))
        entries = entries[np.argsort(f.cell[entries], kind="stable")]
        cell, emitter, pulses = f.cell[entries], f.emitter[entries], finding.counts[f.cell[entries]]

        def shares(weight: Floats) -> Floats:
            return np.asarray(weight / (sum_by(cell, weight, f.cells)[cell] + 1e-300))

        share = shares(finding.expected[entries])
        totals = sum_by(emitter, share * pulses, f.labels)
        share = shares(share * (share / totals[emitter]) ** (tuning.SHARPNESS - 1))
        for _ in range(_BALANCINGS if (share < 1).any() else 0):
            share = shares(share * (totals / (sum_by(emitter, share * pulses, f.labels) + 1e-300))[emitter] ** 1.5)
        only = np.full(f.cells, NO_LABEL)
        only[cell] = emitter
        label = only.take(cells)
        mixed = np.flatnonzero((np.bincount(cell, minlength=f.cells) > 1).take(cells))
        rank = np.cumsum(np.bincount(cell, minlength=f.cells) > 0) - 1
        place = share.cumsum().searchsorted(rank.take(cells.take(mixed)) + luck.take(mixed).clip(1e-6, 1 - 1e-6))
        label[mixed] = emitter.take(place, mode="clip")
        return label

    def _track_of(
        self, label: int, host: int | None, finding: Finding, t: float, behind: int | None = None, may_open: bool = True
    ) -> int | None:
        """The label's track, which must be `behind` those gates if they are given, or a new one."""
        tracks = self._tracks
        slots = np.flatnonzero(self._counted_as[: tracks.used] == label)
        if behind is not None:
            slots = slots[tracks.host[slots] == tracks.host[behind]]
        if len(slots):
            return int(slots[np.lexsort((tracks.total[slots], tracks.life[slots] != Life.TENTATIVE))[-1]])
        if may_open and (slot := self._roster.open(host, t)) is not None:
            self._name(slot, label, finding, t)
            return slot
        return None

    def _name(
        self, slot: int, label: int, finding: Finding, t: float, sample: Pdws | None = None, nats: Floats | None = None
    ) -> None:
        """Given a sample of one emitter's pulses the engine has its say, against the counts and any other `nats`."""
        self._counted_as[slot], name, chance = label, label, 1.0
        if sample is not None:
            labels = self._library.gated(sample).labels
            evidence = np.where(labels == label, 0, -tuning.COUNTS_NATS)
            if label in labels:
                best, chance = self._judge.choose(sample, labels, evidence if nats is None else evidence.clip(nats))
                name = int(labels[best])
        self._most_confidence[slot] = chance
        opinion = Opinion(name, min(chance, float(finding.confidence[label])), name, None)
        self._roster.name(slot, opinion, Standing.COUNTED, t, proven=True)

    def _merge(self, into: int, gone: int) -> None:
        if self._counted_as[into] == NO_LABEL:
            self._counted_as[into], self._most_confidence[into] = self._counted_as[gone], self._most_confidence[gone]
        self._roster.is_train[into] &= self._roster.is_train[gone] or self._roster.gateless[gone]

    def _forget(self, slot: int) -> None:
        self._counted_as[slot], self._most_confidence[slot] = NO_LABEL, 1
