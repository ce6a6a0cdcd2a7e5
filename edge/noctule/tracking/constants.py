"""Every tuning constant of the tracker, with its unit and its reason (docs/tracker.md).

None is an analyzer's error: those are learned. Evidence is a log-likelihood ratio, in nats. Triples are RF in MHz, PD
in ns and bearing in degrees. Measuring a track and naming it have their own constants, beside their code.
"""

# Batches
BATCH_PULSES = 1 << 18  # a fuller window is judged in parts: memory is bounded, and little is left for its end
BATCH_S = 1.0  # and so is a longer one, so that a new emitter has its gate before the aircraft has turned far
STEP_S = 0.1  # of the filters: a turn of 10°/s moves 1° in it, and a beam's flash fits in it

# Gates
GATE = 22.0  # squared standard deviations: all but 1 in 15,000 of a mode's pulses
BUSY_PLOT = 200.0  # pulses a step, past which a gate grows so as to lose no more of them: they would pass for a cluster
CROWD = 20_000.0  # modes times the volume that a weak pulse's errors may add to a gate: in more, it would fit dozens
PAIRS_A_SECOND = 8e6  # of a pulse and a gate that are tried, at 6 ns each, past which that volume is cut further,
LEAST_GROWTH = 1.5  # though never below this many times the variance at a mode's usual level
SOFT_EDGE = 0.05  # share of a wide mode's variance that stays Gaussian, so that its edges can move outwards
SHAPE_MEMORY = 128.0  # pulses over which a mode's spread is averaged: within about 12%
MOST_WIDENING = 2.0  # of the variance that a mode was found with, or clutter would widen its gate without end
DRIFT = (0.2, 0.03, 0.0)  # errors a root second that a centre may wander: a magnetron by about one in half a minute
MOST_DRIFT = 1.5  # errors: further off, a mode that returns is found anew and joined by its timing
WANDER_GAIN = 0.04  # by which each plot revises both, since an exact analyzer shows a drift of many errors
LONE_CLUTTER = 2.5  # times the clutter, that pulses between flashes must come at to count as side lobes
OUTLIER = 9.0  # squared standard deviations beyond which a step's mean is believed less
IDLE_MODE_S = 1800.0  # after which a mode gives up its place, if its track has another

# Plots: the pulses that a mode gets in one step, judged together
LEAST_PLOT = 4.0  # pulses
PLOTS_A_STEP = 800.0  # with more modes, those that are well known and heard at every step take turns to be measured
MISFIT = 9.0  # nats against a plot, beyond which it is another emitter's: 1 in 2,000 of a mode's own reach it
WAKING = 2.5  # nats against a mode while its track is in another: a mode lasts about a dozen flashes
OFF_BEAM = 5.0  # the most against a plot between two flashes: side lobes can appear as the range closes
MAIN_BEAM_DB = 12.0  # below the peak of its flashes, that no side lobe of a track reaches
OFF_MAIN_BEAM = 12.0  # nats against a plot as strong as that between two flashes
LOCK_TURNS = 6.0  # without a flash on time, after which a beam's period is taken afresh
OFF_PACE = 5.0  # the most against a plot at another PRI, so that a change of PRI alone loses no track
WIDE_OFF_PACE = 8.0  # and where the gate is wide in RF, which then says little
LEAST_HOP = 0.02  # of an agile mode's usual square step in RF, below which a plot is a fixed emitter's
LEAST_PACE_ERROR = 0.003  # share of the PRI
MOST_PACE_ERROR = 0.04  # share by which two modes' paces may differ and be the same, however uneven they are
AT_ONCE = 4.0  # nats against two neighbours flashing in one step, which they do about once in 50

# The analyzer's errors
LEVEL_STEP_DB = 4.0  # errors change by under half from one such level to the next
WEAK_GROWTH = 1.6  # of the variance, for each level below those seen: an error doubles in 12 dB
MOST_GROWTH = 25.0  # in all: a threshold pulse has about five times a strong one's error
WORST_ERROR = 100.0  # times the best known level's variance: at a level with only noise, gates would widen without end
ERROR_MEMORY = 500.0  # pulses at each level
NARROW_EXCESS = 6.0  # times the analyzer's variance: a mode that spreads more does so by itself, and teaches nothing
FAR_TIGHTER = 100.0  # ratio of variances at which a new cluster shows that the errors were learned from an agile one
FINEST_STEP = (5.0, 100.0, 12.0)  # a coarser lattice of values may be that of the emitters, not of the analyzer
WIDEST_ERROR = (3.0, 40.0, 8.0)  # no analyzer errs by more than this,
WIDEST_ERROR_SHARE = (0.0005, 0.05, 0.0)  # plus this share of the value
WIDEST_TAUGHT = (1.0, 2.0, 2.0)  # times that: a mode that spreads more teaches nothing. Weak pulses err least in RF

# The turn and the bearings
TURN_NOISE = 7.0  # °/s a root second: a turn of 10°/s can start within one
TURN_MEMORY_S = 8.0  # an unobserved turn is taken to end in about this time
MOST_TURN_RATE = 7.0  # °/s, as a standard deviation: turns are of 3 to 10
REGAUGE_DEG = 1.5  # doubt in the turn beyond which a new track defines the frame
CREEP_RATE = 0.35  # °/s, likewise: 30 m/s at 4 km moves a bearing by 0.43
CREEP_NOISE = 0.08  # °/s a root second: a half turn of 20 s reverses the creep
CREEP_MEMORY_S = 30.0  # about one leg of a flight
LOST_BEARING_DEG = 15.0  # doubt at which a gate that is wide in RF is shut: it would span a third of the circle
BEARING_FLOOR_DEG = 0.3  # what wobble within a step leaves in a mean, however many pulses it has

# Echoes
ECHO_DELAY_NS = 6_000.0  # after the parent's end: a path longer by 1.8 km
ECHO_DROP_DB = 3.0  # echoes are at least 6 dB weaker, less the error of two AMPs
ECHO_RF_SHARE = 0.005  # a first sieve only; the parent's gate decides
ECHO_SURPLUS = 2.5  # times chance, that close followers in a gate must come at to be echoes
BLIND_SHARE = 0.06  # of the time within an echo's delay of a mode's pulses, past which no comparison shows its echoes
ECHO_BEARING_DEG = 40.0  # echoes come from up to 25° off, with a weak pulse's error

# The search for new tracks
LEAST_PULSES = 7  # of a cluster: the shortest flash has 10, and some are lost
POOL_S = 4.0  # for which loose pulses are kept, so that a weak emitter's few at a time add up
SPARSE_POOL, SPARSE_POOL_S = 1600, 120.0  # pulses that are kept this long, for emitters of a pulse a second or fewer
POOL_PULSES = 16_384  # searched at a go: 2 ms. Four times as many while each search still finds emitters
POOL_STRETCHES = 4  # unbroken runs that a fuller batch is sampled in, since thinning hides a train's timing
CLUTTER_PAIRS = 8e6  # pooled pulses times modes, past which clutter is measured on the latest pulses alone
SEARCH_S = 0.5  # between searches that find nothing
THOROUGH_S = 4.0  # between searches of the whole pool; the others look only at what is new, where any flash is
SHED_SEARCH_S = 5.0  # likewise under overload
VALLEY_MARGIN = 0.5  # standard deviations beyond the extreme that chance gives in a piece of that size
LEAST_VALLEY = 2.5  # ratio of densities; shallower valleys are one emitter's uneven use of its band
LEAST_SHOULDER = 12.0  # likewise for a peak: a Gaussian falls this far at 2.2 standard deviations
TRAIN_SHARE = 0.55  # of a wide cluster's pulses that must be regular: with fewer, it is noise around a flash
CHANNEL_SHARE = 0.8  # likewise, for several clusters to be the channels of one transmitter; half on one bearing
LEAST_SPAN = 1000.0  # PDs that an irregular cluster must span, since slow beacons take long to show that they are many
STRAY_REACH = 4.0  # times the span of a cluster's densest half, beyond which a pulse is a stray: 5 standard deviations
AGILE_PULSES = 64  # of an irregular cluster that is wide in RF or PD: noise, or two faint emitters, give fewer
ONE_TRAIN = 12.0  # nats of regular timing that make a cluster worth a tentative track, or stop its cutting

# Confirming a track
REGULAR = 22.0  # nats: an hour of noise offers some ten million chances, which is 16
ALONE = 25.0  # nats over the clutter, for a narrow track whose timing does not vouch for it,
ALONE_PULSES = 12  # with at least this many pulses
CLUTTER_MARGIN = 2.5  # clutter may be this much denser in a gate than around it
UNSEEN_CLUTTER = 0.2  # pulses that a gate may get although none has been seen around it
TENTATIVE_S = 25.0  # without a pulse, after which a tentative track is dropped: the slowest beam takes 20
HOLD_S = 8.0  # that a new track waits to learn whether it is an old one's new mode, before it is reported

# Joining tracks
ALIKE = 12.0  # squared standard deviations within which two centres are the same
MOST_UNLIKE = 2  # tracks that share only a bearing with one, beyond which that is chance and they are not compared
MOST_UNPLACED = 4  # likewise those that share only an RF, where there is no DOA
BAND_RATIO = 1.3  # of the highest RF of one transmitter to its lowest
INTERLEAVED = 9.0  # nats of keeping one pause, with RF or PD and a bearing in common,
INTERLEAVED_UNLIKE = 20.0  # and without
COINCIDENT = 0.3  # share of pulses that come together, for carriers near the threshold; chance gives under 0.13
BESIDE = 0.6  # share of a track's pulses next to a neighbour's, beyond which it does not merely take a few of them
UNBROKEN = 0.75  # share of interruptions that cost a train no pulse, beyond which the other runs through it
CHANNEL_PAUSE = 0.5  # nats a handover, that two of many channels give
COLLISIONS = 0.01  # share of handovers that are next to no time at all, likewise among many channels
SLOWEST_HOP_NS = 5e7  # without DOA, slower trains that keep clear of each other are beacons, not channels
CLASHES = 0.12  # share of far too short handovers, likewise; strays give a few percent
CONCURRENT, SURELY_CONCURRENT = 6, 60  # handovers
FRINGE = 0.25  # of a neighbour's pulses, below which an irregular track is its tail
RANDOM_SPREAD = 0.8  # of its pace, from a track's 10th to its 40th percentile gap: 1.4 at random, under 0.5 for a PRI
HANDOVER_PACES = 8.0  # within which one mode takes over from another, allowing for lost pulses
MODE_RATIO = 6.0  # of two modes' PRIs, at most; a longer pace is that of a few strays
SAME_PACE = 0.01  # share by which two PRIs differ at most
ON_PACE = 0.5  # share of its gaps that are all alike, above which a track's PRI is constant
ONE_CLOCK = 2e-5  # share by which two such PRIs differ at most, if they are one train: two radars' crystals differ more
BEAM_PHASE = 0.012  # of a period, by which a flash may miss its time: about a beam's width, and a bearing's creep
MISSED_FLASHES = 2  # between two that are heard, at most, so that a period may seem up to three times its length
SURE_FLASHES = 5  # of each of two beams with different periods, after which they are two transmitters for good
RELAYS = 2  # times that one takes over from the other in step, which chance does about once in 200 flashes
LONGEST_HOP = 8  # turns of a beam before a hopper that dwells for a whole flash is heard on either of two channels
SPELL_VISITS = 5  # times on average that one mode is heard before another takes over; two emitters alternate
BEATS = 3  # flashes on time that join tracks of different RF; where RF is the same, one does
SAME_PERIOD = 0.005  # share by which two tracks' periods differ at most, if one beam makes both: creep gives 0.0015
BEAM_PERIOD = 0.02  # share by which two measurements of one period differ at most
MATURE_S = 30.0  # that two tracks have lived side by side, after which a chance meeting must not join them
OVERDUE = 1.6  # times its longest pause, after which a mode has stopped
REVIEW_S = 30.0  # the longest time between two looks at a track's neighbours
NEW_FIRST = 3  # new tracks for each old one, where reviews must wait: until then their gates only crowd the others

# The life of a track
TO_STAY, TO_RETURN = 4.0, 12.0  # nats over the clutter: in a clean band, one pulse and three
LEAST_CLUTTER = 0.005  # pulses: no gate is ever known to be clean
EVIDENCE_S = 10.0  # over which a slow emitter's pulses add up
LEAST_PATIENCE_S = 3.0  # without a pulse, before a track is silent
LONGEST_PAUSE_S = 21.0  # between two flashes of a beam; after a longer one the emitter had really stopped
PAUSE_MARGIN = 2.2  # times its pauses that a track coasts, so that one missed flash ends nothing
MISSED_PULSES = 6.0  # likewise for a slow train
FLASH_S = 0.6  # a track that has been heard for less may be a beam's first flash
EDWS_A_SECOND = 2500.0  # past which short windows share the routine ones out: a downlink carries about 15
LONGEST_TURN_S = 1.0  # that an emitter which is heard then waits for its next
HINDSIGHT_PULSES = 1 << 21  # that an observer's pulses wait among, in case a later search claims them
