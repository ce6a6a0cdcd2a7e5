/* Follows the analyzer's sequence numbers, to tell lost, late and repeated frames and a restart apart.
 *
 * A frame is a duplicate only if its bytes match a recent frame's. Its number alone cannot show that: an analyzer that
 * has restarted uses old numbers for new pulses. */
#include "decoder.h"

#define NEAR_FRAMES 64         /* a gap up to this size is always taken as loss */
#define MOST_PULSES_PER_S 20e6 /* a gap that needs a higher rate than this is a restart */
#define REPEAT_WITHIN_S 0.25 /* with no stream number, the same bytes after such a silence are a capture played again */

static uint64_t smaller(uint64_t a, uint64_t b) { return a < b ? a : b; }

static uint64_t fingerprint(const uint8_t *bytes, size_t size)
{
    uint64_t hash = size;
    for (size_t i = 0; i < size; i += 8) {
        hash = (hash ^ load_word(bytes + i, (uint32_t)smaller(8, size - i), false)) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 32;
    }
    return hash;
}

static bool remembered(const sequencing *state, uint64_t print)
{
    bool found = false;
    for (size_t i = 0; i < smaller(state->print_count, REMEMBERED_FRAMES); i++)
        found |= state->prints[i] == print;
    return found;
}

static void remember(sequencing *state, uint64_t print)
{
    state->prints[state->print_count++ % REMEMBERED_FRAMES] = print;
}

/* Returns the seconds since the last call. */
static double hear(nt_decoder *decoder)
{
    double silence = decoder->now - decoder->sequence.heard_at;
    decoder->sequence.heard_at = decoder->now;
    if (silence > REPEAT_WITHIN_S && !decoder->profile.stream.size)
        decoder->sequence.print_count = 0;
    return silence;
}

bool nt_admit_datagram(nt_decoder *decoder, const uint8_t *bytes, size_t size)
{
    const nt_profile *profile = &decoder->profile;
    size_t records = size / frame_size(profile, profile->records) * profile->records;
    if (profile->count.size && size >= frame_size(profile, 0))
        records = (size - frame_size(profile, 0)) / profile->record_size;
    if (profile->sequence.size || !records)
        return true;
    hear(decoder);
    uint64_t print = fingerprint(bytes, size);
    if (remembered(&decoder->sequence, print)) {
        decoder->counts.duplicates += records;
        return false;
    }
    remember(&decoder->sequence, print);
    return true;
}

/* The kernel counts datagrams, not pulses. This guess stands until a sequence number shows the true figure. */
void nt_note_overflows(nt_decoder *decoder, uint32_t total)
{
    sequencing *state = &decoder->sequence;
    int32_t fresh = (int32_t)(total - state->overflow.total);
    if (fresh <= 0)
        return;
    uint64_t guess = (uint64_t)fresh * state->overflow.latest;
    state->overflow.total = total;
    state->overflow.datagrams += (uint64_t)fresh;
    state->overflow.guessed += guess;
    decoder->counts.socket_drops += (uint64_t)fresh;
    decoder->counts.dropped += guess;
}

static void keep_gap(sequencing *state, gap missing)
{
    if (missing.size)
        state->gaps[state->gap_count++ % REMEMBERED_GAPS] = missing;
}

/* Counts each missing pulse once: as dropped if the socket's overflow can account for it, else as lost. */
static uint64_t count_gap(nt_decoder *decoder, gap missing)
{
    sequencing *state = &decoder->sequence;
    uint64_t pulses = missing.size * missing.weight;
    uint64_t largest =
        state->overflow.largest > decoder->profile.records ? state->overflow.largest : decoder->profile.records;
    uint64_t overflowed = smaller(pulses, state->overflow.datagrams * largest);
    decoder->counts.dropped += overflowed - smaller(state->overflow.guessed, decoder->counts.dropped);
    decoder->counts.lost += pulses - overflowed;
    keep_gap(state, missing);
    return pulses - overflowed;
}

/* Takes a late frame out of the gap that it left, if there is one. */
static bool fill_gap(nt_decoder *decoder, uint64_t number, uint64_t size, uint64_t mask)
{
    sequencing *state = &decoder->sequence;
    for (size_t i = 0; i < smaller(state->gap_count, REMEMBERED_GAPS); i++) {
        gap found = state->gaps[i];
        uint64_t before = (number - found.start) & mask;
        if (before >= found.size || size > found.size - before)
            continue;
        state->gaps[i].size = before;
        keep_gap(state, (gap){number + size, found.size - before - size, found.weight});
        uint64_t *counted =
            decoder->counts.lost >= size * found.weight ? &decoder->counts.lost : &decoder->counts.dropped;
        *counted -= smaller(*counted, size * found.weight);
        return true;
    }
    return false;
}

/* A gap more than half the counter's range behind would be mistaken for numbers that are yet to come. */
static void expire_gaps(sequencing *state, uint64_t mask)
{
    for (size_t i = 0; i < smaller(state->gap_count, REMEMBERED_GAPS); i++)
        if (((state->next - state->gaps[i].start) & mask) > mask / 2)
            state->gaps[i].size = 0;
}

/* Takes back the last frame's leap if this frame carries on from before it. */
static void review_leap(nt_decoder *decoder, uint64_t number, uint64_t near, uint64_t mask)
{
    sequencing *state = &decoder->sequence;
    uint64_t resumed = (number - state->leap.next) & mask;
    state->leap.open = false;
    if (resumed > near || ((number - state->next) & mask) < resumed || number == state->next) {
        if (state->leap.restart)
            state->gap_count = 0;
        return;
    }
    if (state->leap.restart) {
        decoder->counts.restarts--;
    } else {
        decoder->counts.lost -= state->leap.lost;
        state->gaps[(state->gap_count - 1) % REMEMBERED_GAPS].size = 0;
    }
    /* Without a checksum, the stray was most likely the very frame that was due, with its number damaged. */
    state->next = (state->leap.next + (decoder->profile.checksum.size ? 0 : smaller(resumed, state->leap.size))) & mask;
}

/* A frame far from the number that was due follows either an outage or a restart. */
static void leap(nt_decoder *decoder, gap missing, uint64_t number, uint64_t size, double silence)
{
    sequencing *state = &decoder->sequence;
    bool restart =
        number < state->next || (double)missing.size * (double)missing.weight > (silence + 1) * MOST_PULSES_PER_S;
    state->leap.open = restart || !decoder->profile.checksum.size;
    state->leap.restart = restart;
    state->leap.next = state->next;
    state->leap.size = size;
    state->leap.lost = restart ? 0 : count_gap(decoder, missing);
    decoder->counts.restarts += restart;
}

bool nt_admit_frame(nt_decoder *decoder, const uint8_t *frame, size_t records)
{
    const nt_profile *profile = &decoder->profile;
    sequencing *state = &decoder->sequence;
    if (!profile->sequence.size)
        return true;
    bool by_frame = profile->sequence_counts_frames;
    uint64_t mask = low_bits(profile->sequence.bits), number = load_raw(profile, &profile->sequence, frame);
    uint64_t stream = profile->stream.size ? load_raw(profile, &profile->stream, frame) : 0;
    uint64_t size = by_frame ? 1 : records, weight = by_frame ? records : 1;
    uint64_t near = smaller(by_frame ? NEAR_FRAMES : NEAR_FRAMES * profile->records, mask / 2);
    uint64_t print = fingerprint(frame, frame_size(profile, records));
    double silence = hear(decoder);

    bool due = state->started && stream == state->stream && number == state->next;
    if (!due && remembered(state, print)) {
        decoder->counts.duplicates += records;
        return false;
    }
    remember(state, print);
    if (!state->started || stream != state->stream) {
        decoder->counts.restarts += state->started;
        state->started = true;
        state->stream = stream;
        state->gap_count = 0;
        state->leap.open = false;
    } else {
        if (state->leap.open)
            review_leap(decoder, number, near, mask);
        gap missing = {state->next, (number - state->next) & mask, weight};
        if (missing.size <= near) {
            count_gap(decoder, missing);
        } else if (!size && missing.size > mask / 2) {
            return true; /* a late empty frame shows nothing */
        } else if (fill_gap(decoder, number, size, mask)) {
            decoder->counts.reordered += records;
            return true;
        } else {
            leap(decoder, missing, number, size, silence);
        }
    }
    uint64_t before = state->next;
    state->next = (number + size) & mask;
    if ((before ^ state->next) > mask / 8 && !state->leap.open)
        expire_gaps(state, mask);
    state->overflow.datagrams = state->overflow.guessed = 0;
    return true;
}
