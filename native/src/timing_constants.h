/* The tuning constants of timing*.c. None describes an analyzer: its errors are learned. See docs/timing.md. */
#ifndef NT_TIMING_CONSTANTS_H
#define NT_TIMING_CONSTANTS_H

/* RF, PD, AMP and DOA */
#define SAMPLE_AIM 120      /* pulses of a window: a median's error is a ninth of a pulse's, and 128 sort in 1 us */
#define RANGE_PULSES 32     /* the fewest for the RF range, so that a hopper's short flash does not narrow it */
#define MEDIAN_PULSES 7     /* the fewest for a median: three strays do not move it, and one flash replaces it */
#define RANGE_TRIM 40       /* one pulse in this many, at each end of the RF range, may be a stray */
#define DOA_SPAN_NS 1.2e8   /* a turn of 10 degrees a second puts the middle of this span 0.6 degrees behind */
#define STUCK_WINDOWS 3     /* with only late pulses, after which the clock is taken to have stepped back */

/* Tolerance */
#define TOGETHER_NS 2000.0  /* carriers of one pulse start within this, or within its PD, */
#define TOGETHER_SHARE 0.05 /* and within this share of the interval between pulses */
#define MOST_CARRIERS 16    /* more pulses than this together are a fast burst */
#define TYPICAL_RANK 0.35   /* the quantile of the gaps that lies above strays' fragments and below losses' multiples */
#define PAIRED_GAPS 80      /* compared each with each: a stagger of 32 still gives 50 equal pairs */
#define FINEST_SHARE 5e-4   /* of the interval: finer differences are not told apart, which allows for drift, */
#define FINEST_NS 3.0       /* nor those that rounding to whole ns makes */
#define LEAST_PAIRS 0.012   /* the share of pairs that are equal in a stagger of 32 with a quarter lost */
#define PLATEAU 0.25        /* doubling the tolerance adds this share of pairs at 1.8 sigma; smooth gaps add 1 */
#define COARSEST_SHARE 0.4  /* of the interval: the coarsest clock tick or tolerance that leaves a pattern to see */
#define USUAL_TICK_NS 4200  /* a step of up to this between levels is a clock's tick: float32 us reach it in 1 min */

/* PRI */
#define LEAST_LINKS 7       /* intervals for a constant PRI: a flash of ten pulses with ragged edges */
#define LEAST_JITTERED 20   /* intervals for a jitter: by then a stagger of up to nine has shown its frame */
#define PRI_EVIDENCE 12.0   /* nats over random times: about one false pattern in 100,000 tries */
#define LEAST_EXPLAINED 0.7 /* share of pulses that a pattern must explain; the rest are strays */
#define LEAST_HEARD 0.4     /* share of a pattern's pulses that must be heard, unless some come in a long run */
#define REACH 32            /* intervals over which a pattern's phase is carried; a beam may return at any phase */
#define NEAR 4              /* intervals: only a pulse this soon after another counts against a pattern */
#define PATTERN_PULSES 400  /* that a constant or stagger is fitted to: its error is then a 400th of a TOA's */
#define FRAME_PULSES 200    /* searched for a stagger's frame: six frames of the longest */
#define STEADY_SHARE 0.0025 /* of the interval: a standard deviation below it is constant, whatever its cause */
#define NOISE_SHARE 0.03    /* of the interval, or */
#define NOISE_NS 100.0      /* in all: the most that errors which do not add up are put down to the analyzer */
#define DWELL_SHARE 0.4     /* of near gaps that lie on a dwell's levels, with a third lost and a tenth strays */
#define SETTLED_LINKS 200   /* intervals of one PRI after which another is a new mode and not a dwell's next level */
#define SETTLED_VISITS 3    /* to each of a dwell's levels, after which none is still to come */

/* Following the PRI */
#define CHECKED_LEAST 12    /* of the latest pulses are checked against the PRI in each window, */
#define CHECKED_MOST 48     /* and up to this many if the window has them */
#define BROKEN_SHARE 0.45   /* explained, below which the PRI is withdrawn: a tenth of strays does so once in 10,000 */
#define DOUBTED_LEAST 16    /* pulses that replace a PRI that they do not contradict: collisions thin fewer evenly */
#define PD_JUMP 0.15f       /* share by which PD must move, beyond its noise, to mark where a new mode began */
#define SHIFT_SIGMAS 4.5    /* by which a jitter's mean must move to be a new mode */
#define REFRESH_WINDOWS 16  /* after which a PRI that still fits is measured anew, to follow drift */
#define RETRY_WINDOWS 4     /* between tries on a full train that has shown no PRI */

/* Several trains */
#define SHORT_SHARE 0.7f    /* of a PRI's shortest interval: a gap below it ends in a pulse of something else */
#define LEAST_SHORT 6       /* such gaps in a batch, and */
#define LEAST_DOUBT 0.004f  /* this share of all, for a second train to be looked for: one flash beside a fast train */
#define WATCHED_PULSES 65536u /* the latest of a batch, in which short gaps are counted: all of a busy flight's, */
#define WATCHED_A_TRACK 40u /* or this many for each track, of which two trains make six short */
#define RESTLESS_CHANGES 4  /* of PRI, after which a track is searched for beams that flash in turn */
#define LAG_PULSES 512      /* whose lags are counted, */
#define LAG_ORDERS 64       /* each to so many later ones: a frame of ten among six trains */
#define LAG_EVIDENCE 24.0   /* nats: 40,000 lags and widths are tried, which costs 11 */
#define SHARP_CHANCE 0.04   /* that another pulse falls where one is due, below which recurring shows a train's own */

/* The beam */
#define CELL_BITS 28        /* AMP is summed up in cells of 2^28 ns, 0.27 s: two or more to the fastest turn */
#define CELLS 256           /* with pulses in them: 69 s, or three turns of 20 s, of an emitter that is always heard */
#define LOOK_NS 8e5         /* denser pulses are thinned towards this: 1 degree at 1.3 s a turn still gives 4 */
#define FLASH_APART_NS 4e8  /* a weaker peak within this of a stronger belongs to it */
#define FLASH_PULSES 4      /* the fewest in a flash; fewer may be strays */
#define MAIN_LOBE_DB 7.0f   /* below the strongest peak: fading stays above it, and side lobes (13 or more) below */
#define CUT_OFF_DB 4.0f     /* above the weakest AMP heard, by which a flash's end shows that it was cut off */
#define STRONGEST_NS 7e10   /* how long the strongest peak is remembered, as the range changes */
#define FLAT_REST_NS 3e9    /* for which a track whose peaks are only noise is not searched for a beam again */
#define TURN_SHARE 0.02     /* by which a beam's turns may differ, */
#define FIRST_TURNS_SHARE 0.006 /* or its first two: a peak is timed to 0.2% of a turn */
#define MOST_MISSED 5       /* flashes running */
#define WIDEST_FLASH 0.025  /* of a turn, 9 degrees: without AMP, a longer flash is taken for a receiver's dwell */
#define KEPT_TURNS 3        /* for which a period is kept when the latest flashes do not give one */
#define SWEEP_SHARE 0.004   /* within which a period that tracks without AMP share is the receiver's own */
#define SWEEP_WINDOWS 64    /* for which a sweep is remembered: side lobes show it only now and then */
#define RUN_BREAK 3.5       /* mean gaps that end a run of pulses: two lost running do not */

#endif
