/* Finds frames in bytes that may be split anywhere, cut short or mixed with garbage.
 *
 * A checksum settles what is a frame. Without one, the sync word of the next frame has to vouch for a doubtful one.
 * With neither (a "bare" profile), the evidence is a TOA close to the last, and an RF and PD that a radar could have. */
#include "decoder.h"

#define CLOSE_TOA_NS 10e9
#define LOWEST_RF_MHZ 50
#define HIGHEST_RF_MHZ 40e3
#define SHORTEST_PD_NS 10
#define LONGEST_PD_NS 2e6

typedef enum { FRAME, NO_FRAME, INCOMPLETE, BAD_CHECKSUM, OTHER_VERSION } finding;

static bool is_bare(const nt_profile *profile) { return !profile->sync_size && !profile->checksum.size; }

/* Checks all that a frame says of itself. */
static finding inspect(const nt_decoder *decoder, const uint8_t *at, size_t size, size_t *records)
{
    const nt_profile *profile = &decoder->profile;
    for (size_t i = 0; i < profile->sync_size && i < size; i++)
        if (at[i] != profile->sync[i])
            return NO_FRAME;
    *records = profile->count.size ? 0 : profile->records;
    if (size < frame_size(profile, *records))
        return INCOMPLETE;
    if (profile->version.size && load_raw(profile, &profile->version, at) != profile->version.special)
        return OTHER_VERSION;
    if (profile->count.size) {
        double count = load_value(profile, &profile->count, at);
        if (!(count > -0.5 && count < profile->records + 0.5))
            return NO_FRAME;
        *records = (size_t)(count + 0.5);
        if (size < frame_size(profile, *records))
            return INCOMPLETE;
    }
    const nt_checksum *checksum = &profile->checksum;
    size_t end = profile->header_size + *records * profile->record_size;
    if (checksum->size && nt_checksum_of(checksum, &decoder->crc, at, end) !=
                              load_word(at + end, checksum->size, checksum->big_endian))
        return BAD_CHECKSUM;
    return FRAME;
}

static const nt_field *clock_field(const nt_profile *profile)
{
    return profile->toa_base.size ? &profile->toa_base : &profile->toa;
}

static uint64_t raw_toa(const nt_profile *profile, const uint8_t *frame)
{
    return load_raw(profile, clock_field(profile), frame + (profile->toa_base_in_header ? 0 : profile->header_size));
}

static double ns_between(const nt_profile *profile, uint64_t from, uint64_t to)
{
    const nt_field *field = clock_field(profile);
    double ticks = field->type == NT_FLOAT ? raw_number(field, to) - raw_number(field, from)
                                           : (double)sign_extend(to - from, field->bits);
    return ticks * (double)field->tick_ns / (double)field->tick_divisor;
}

static bool close_to_last(const nt_decoder *decoder, const uint8_t *frame)
{
    const nt_profile *profile = &decoder->profile;
    return decoder->framing.seen &&
           fabs(ns_between(profile, decoder->framing.last_toa, raw_toa(profile, frame))) <= CLOSE_TOA_NS;
}

static bool like_a_pulse(const nt_profile *profile, const uint8_t *frame)
{
    double rf = load_value(profile, &profile->rf, frame + profile->header_size);
    double pd = load_value(profile, &profile->pd, frame + profile->header_size);
    return rf >= LOWEST_RF_MHZ && rf <= HIGHEST_RF_MHZ && pd >= SHORTEST_PD_NS && pd <= LONGEST_PD_NS;
}

bool nt_starts_frame(nt_decoder *decoder, const uint8_t *bytes, size_t size)
{
    size_t records;
    if (inspect(decoder, bytes, size, &records) != FRAME)
        return false;
    return !is_bare(&decoder->profile) || (records && close_to_last(decoder, bytes) && like_a_pulse(&decoder->profile, bytes));
}

/* Whether a bare frame with a TOA unlike the last begins a run of pulses, or is one wild TOA inside such a run. */
static finding begins_run(nt_decoder *decoder, const uint8_t *at, size_t size, size_t records, horizon end)
{
    const nt_profile *profile = &decoder->profile;
    bool in_step = decoder->framing.in_step;
    if (!like_a_pulse(profile, at))
        return NO_FRAME;
    double advance = 0;
    for (int ahead = 1; ahead < (in_step ? 2 : LOCK_FRAMES); ahead++) {
        uint64_t before = raw_toa(profile, at);
        size -= frame_size(profile, records);
        at += frame_size(profile, records);
        finding next = inspect(decoder, at, size, &records);
        if (next == INCOMPLETE)
            return in_step && end != MORE_SOON ? FRAME : INCOMPLETE;
        if (next != FRAME || !records)
            return NO_FRAME;
        double step = ns_between(profile, before, raw_toa(profile, at));
        if (in_step)
            return close_to_last(decoder, at) || fabs(step) <= CLOSE_TOA_NS || (step > 0 && like_a_pulse(profile, at))
                       ? FRAME
                       : NO_FRAME;
        if (!like_a_pulse(profile, at) || !(fabs(step) <= CLOSE_TOA_NS))
            return NO_FRAME;
        advance += step;
    }
    return advance > 0 ? FRAME : NO_FRAME;
}

/* Judges a frame that has no checksum by its neighbours. */
static finding corroborate(nt_decoder *decoder, const uint8_t *at, size_t size, size_t records, horizon end)
{
    const nt_profile *profile = &decoder->profile;
    bool bare = is_bare(profile), in_step = decoder->framing.in_step;
    if (bare && !records)
        return in_step ? FRAME : NO_FRAME;
    if (bare && !close_to_last(decoder, at))
        return begins_run(decoder, at, size, records, end);
    if (bare && !in_step && !like_a_pulse(profile, at))
        return NO_FRAME;

    size_t length = frame_size(profile, records), next_records;
    finding next = inspect(decoder, at + length, size - length, &next_records);
    if (next == INCOMPLETE)
        return bare || in_step || end != MORE_SOON || size - length >= profile->sync_size ? FRAME : INCOMPLETE;
    if (next == FRAME && (!bare || !next_records || close_to_last(decoder, at + length)))
        return FRAME;
    /* Garbage follows, or else this frame was cut short and the next begins inside it. */
    for (size_t inside = 1; inside < length; inside++)
        if (nt_starts_frame(decoder, at + inside, size - inside))
            return NO_FRAME;
    return bare || in_step ? FRAME : NO_FRAME;
}

/* Returns the bytes used up; the rest may begin a frame. */
static size_t scan(nt_decoder *decoder, const uint8_t *bytes, size_t size, horizon end)
{
    const nt_profile *profile = &decoder->profile;
    framing *state = &decoder->framing;
    size_t used = 0, records;
    while (used < size) {
        const uint8_t *at = bytes + used;
        finding found = inspect(decoder, at, size - used, &records);
        if (found == FRAME && !profile->checksum.size)
            found = corroborate(decoder, at, size - used, records, end);
        if (found == INCOMPLETE && end != END_OF_STREAM)
            break;
        if (found == FRAME) {
            if (nt_admit_frame(decoder, at, records))
                nt_queue_records(decoder, at, records);
            if (records) {
                state->last_toa = raw_toa(profile, at);
                state->seen = true;
            }
            decoder->records_seen += records;
            decoder->counts.frames++;
            used += frame_size(profile, records);
        } else {
            bool expected = profile->sync_size || state->in_step;
            decoder->counts.bad_checksums += expected && found == BAD_CHECKSUM;
            decoder->counts.other_versions += expected && found == OTHER_VERSION;
            decoder->counts.skipped_bytes++;
            used++;
        }
        state->in_step = found == FRAME;
    }
    return used;
}

void nt_find_frames(nt_decoder *decoder, const uint8_t *bytes, size_t size, horizon end)
{
    framing *state = &decoder->framing;
    do {
        size_t used;
        if (state->held_size) {
            size_t room = HOLD_SIZE - state->held_size, added = size < room ? size : room;
            memcpy(state->held + state->held_size, bytes, added);
            state->held_size += added;
            used = scan(decoder, state->held, state->held_size, added < size ? MORE_SOON : end);
            state->held_size -= used;
            memmove(state->held, state->held + used, state->held_size);
            used = added;
        } else { /* scan leaves less than LOCK_FRAMES frames */
            used = scan(decoder, bytes, size, end);
            state->held_size = size - used;
            memcpy(state->held, bytes + used, state->held_size);
            used = size;
        }
        bytes += used;
        size -= used;
    } while (size);
}
