"""Every tuning constant of naming. Evidence is a log-likelihood ratio, in nats."""

# ---- Timing against a label's
PRI_DRIFT = 0.001  # of a gap: how far a PRI may be from training's. Units of one type differ by several times this
PRI_CREEP = 0.01  # of a gap: how far a named track's PRI may move in flight, unless another label has that PRI
DRIFTED_SHARE = 0.3  # of a gap density that is spread so far; the rest stays as sharp as it was measured
REACH = 8  # median gaps of the label: a longer gap may be a pause, and is no misfit
STRAY_MISFITS = 0.15  # of gaps, that noise in a track's gates may spoil without counting against its name
DOMINANT = 0.4  # of a track's gaps. One value this common must be among the label's commonest,
PLAUSIBLE = (0.2, 0.02)  # with this much of the mass of the label's commonest, and this much of all its mass
JITTER_WINDOW = 0.12  # of the median gap, either way, in which a jitter's width and centre are held against a label's
JITTER_LEEWAY = 0.12  # of the gaps, by which the two distributions may differ for want of training pulses
JITTER_GAPS = 100  # that count towards that at most
TOO_SLOW = 1.6  # times the label's longer intervals: a train with no shorter gap has another PRI, not heavy loss
PAUSE = 0.15  # of its median gap, that one transmitter leaves after nearly every pulse
STEADY = 0.3  # of the variance of random pulses' rate: below it, the pulses are several trains
ENOUGH_GAPS = 12  # to say that pulses come at random times

# ---- Evidence for a name. Errors repeat from pulse to pulse, so a sample counts as this many independent gaps at most
GAPS_BETWEEN_LABELS = 12
GAPS_AGAINST = 24
MISFIT_NATS = 4.0  # a gap
MOST_FOR_TIMING = 8.0  # nats: about one stranger in 3,000 has a label's PRI to within PRI_DRIFT
PRI_SPREAD_NATS = 1.6  # a stranger's PRI may be anything within a factor of 150, or e^5; this is log 5
STRANGER_NATS = -5.0  # against a label whose RF and PD a track matches exactly
SAME_KIND_NATS = 3.0  # off the luck: a stranger in a label's gate is likely to be of its kind, with a PRI not far off
SECOND_UNIT_NATS = -2.0  # against a label that a track on another bearing already has
USUAL_DRIFT = 0.4  # of the drift allowance: the standard deviation of RF and PD between flights
CUT_SPREAD = 0.3  # of a level's spread, by which the median of a track that holds only part of it may be off
SCAN_ERROR = 0.02  # of a beam's period: the standard deviation of the motor's speed from day to day
SCAN_NATS = (3.0, -3.0, -16.0)  # for a period that matches; a multiple, as missed flashes give; and any other
HELD = 0.4  # of a train's pulses that a label's gates must hold, for it to be a candidate
HELD_AMONG_OTHERS = 0.01  # and of a mixture's
ENGINE_PULSES = 64  # of a track, that the engine judges: about a millisecond of PulseFormer
ENGINE_WEIGHT = 2.0  # independent pulses that they count as
ENGINE_FLOOR = 0.02  # the chance that the engine is wrong about all of them
COUNTS_NATS = 7.0  # the most that counts weigh against the engine, which at its surest outweighs them

# ---- Deciding
SURE = 0.9  # a name in more doubt waits
SETTLED = 0.99  # a name this sure is changed only by pulses that contradict it
PATIENCE_S = 0.9  # since a track's birth. So a doubtful name is sent at the second flash, or in the second window,
LONG_PATIENCE_S = 2.9  # or, if it is no more than
LIKELY = 0.6  # this likely, in the fourth window
LONGEST_WAIT_S = 10.0  # for a track that is not heard again
REVIEWS = 6  # of a sure name, at doubling intervals, until the track's beam has been measured
LONGEST_BACKOFF = 32  # batches between examinations that keep finding nothing
STRANGER_BACKOFF = 16  # the same for a stranger in a gate, which may yet change to a trained mode
CLOCK_MEMORY_S = 60.0  # after an orderly train, pulses at random times are noise and no fault of the analyzer's clock
SAMPLE = 2_048  # pulses examined: 30 interleaved trains need about 60 each
HISTORY = 256  # pulses; with fewer in a batch, a track's earlier ones are examined too
LEAST_PULSES = 5  # that can prove a label, as in a clean band
MOST_LOOSE = 32_768  # pulses of no track that are looked at in a batch
SPARSE_LOOSE = 64  # with fewer in a batch, those of several batches are searched together
LEAST_LOOSE = 16  # pulses of no track in a batch, inside gates, before they are searched for trains
PROOF_NATS = 16.0  # for a train among other pulses: chance gives this once in nine million searches
PROOF_ALONE_NATS = 6.0  # for a track that is all one train, since the tracker has already found it
OTHER_PATHS_NATS = 0.25  # a pulse, for the other ways to share out jittered trains; random pulses fall short by about 1
MOST_CHAINS = 64  # labels tried at once
PEELINGS = 4  # rounds of taking the proven trains out and searching the rest

# ---- Work, in weighings of a train against one label (budget.py)
RHYTHM_WORK = 1.0  # to take a sample, or to measure its gaps
TEMPLATE_WORK = 3.0  # to lay out a label's gap density, which is done once
CHOICE_WORK = 2.0  # to ask the table about a sample
SEARCH_WORK, CHAIN_WORK, PULSE_WORK = 2.0, 0.5, 0.001  # to search for trains: once, for each label, for each pulse
USUAL_WORK = 8.0  # of all these, for one look at a track
USEFUL = 0.01  # of its pulses: a pool that moves more is settled whatever it costs, except under overload
SUSPECT_EVERY_S = 1.0  # one more track is pooled for its misfits this often, whatever those cost
OFFERS_A_SECOND = 100_000  # of loose pulses to pools, past which each pool gets only those near its bearing:
OFFERED_DEG = 25.0  # beyond its tracks' own scatter, as an echo or a weak pulse may be

# ---- Contested pulses
SUSPECT_MISFITS = (2, 0.002)  # a named track is settled along its train from this many, and this share of those checked
LIKELIHOOD_FLOORS = (0.05, 0.005)  # against its rivals' mean, inside a label's gates and outside: drift and fragments
LEAST_TIED = 0.6  # of a chain's pulses in a batch. Pairs of noise pulses tie by chance, and give a half
CLUTTER = 2.0  # times the rate at which a chain starts afresh: a gap must be denser than this to tie two pulses
EDGE_PULSES = 32  # untied pulses beside its flashes that a member keeps; more are noise or a stranger
CALM_SHARE = 0.0005  # of a track's pulses. A pool that moves no more than this share,
CALM_PULSES = 2  # and this many more,
CALM_BATCHES = 3  # in this many batches in a row lets the track go,
REST_S = 60.0  # and for this long only misfits bring it back:
FIRST_WAIT_S = 4.0  # at doubling intervals from this, as those of a mode that was never trained always will,
FRESH_MISFITS = 2.0  # unless they have grown so many times
SHED_WEIGHT = 0.25  # of a move to nobody: fewer of those than make a track a suspect are the chain's own errors
PIECE = 0.6  # of a nameless track's pulses: if trained trains take so many, it was a piece of them
WHOLE = 0.5  # of a train's gaps that must miss no pulse, for it to be named without looking for its other pieces
NEAR_DEG = 12.0  # between tracks that may be pieces of one emitter, cut along its scatter in bearing

# ---- Units of one label
SAME_BEARING_DEG = 5.0  # besides the scatter of the two tracks' pulses
TURN_DEG_S = 12.0  # the fastest that the aircraft turns
ECHO_NS = 10_000  # a pulse this soon after the end of another may be its echo
ECHO_SHARE = 0.08  # of the PRI, at most
ECHO_DB = 3.0  # that an echo is weaker, at least
UNIT_PULSES = 32  # fewer, found among another track's, are weak pulses that strayed in bearing and no second unit
OWN_PRI = 0.8  # of a second unit's gap density that is its own, so that two trains keep their names as they cross
LEAST_CROSSINGS = 4  # pulses of one track amid the other's, to compare their timing
CROSSINGS_THAT_FIT = (0.4, 0.7)  # with a smaller share of those in step they are two units; with a greater, one

# ---- Counts, where there is no usable timing
PURE = 0.9  # of a track's pulses under one label, for the engine to have its say on that track
FOOTPRINT_PULSES = 60  # independent pulses that one train counts as, between look-alikes that are both on air
ONE_LABEL = 0.85  # of a train's pulses, by the counts in its cells, or it is several look-alikes in step
EARLY_PULSES = 16  # kept for a label that is not yet believed; with more that prove nothing, they are noise
SHARPNESS = 3.0  # the power of a label's likelihood in drawing pulses; the totals are then restored
