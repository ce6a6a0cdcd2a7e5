/* Writes pulses as a profile lays them out: what an analyzer would send. */
#include "wire.h"

static inline void store_raw(const nt_profile *profile, const nt_field *field, uint8_t *base, uint64_t raw)
{
    if (!field->size)
        return;
    uint8_t *at = base + field->offset;
    uint64_t word = (raw & low_bits(field->bits)) << field->shift;
    if (field->bits < 8 * field->size)
        word |= load_word(at, field->size, profile->big_endian);
    store_word(at, field->size, profile->big_endian, word);
}

static inline uint64_t float_raw(const nt_field *field, double number)
{
    union {
        float value;
        uint32_t raw;
    } narrow = {(float)number};
    union {
        double value;
        uint64_t raw;
    } wide = {number};
    return field->size == 4 ? narrow.raw : wide.raw;
}

/* The nearest whole number that the field holds. */
static inline uint64_t fit(const nt_field *field, __int128 number, uint64_t *clipped)
{
    __int128 highest = low_bits(field->bits - (field->type == NT_SIGNED));
    __int128 lowest = field->type == NT_SIGNED ? -highest - 1 : 0;
    *clipped += number < lowest || number > highest;
    return (uint64_t)(number < lowest ? lowest : number > highest ? highest : number) & low_bits(field->bits);
}

static inline void store_value(nt_encoder *encoder, const nt_field *field, uint8_t *base, double value)
{
    if (!field->size)
        return;
    double number = (value - field->add) / field->scale;
    uint64_t raw;
    if (field->type == NT_FLOAT)
        raw = isnan(value) && field->has_special ? field->special : float_raw(field, number);
    else if (!(fabs(number) < 9e18))
        raw = field->special;
    else
        raw = fit(field, (int64_t)(number + (number < 0 ? -0.5 : 0.5)), &encoder->clipped);
    store_raw(&encoder->profile, field, base, raw);
}

/* Rounds down, also before zero. */
static inline int64_t ns_to_ticks(const nt_field *field, int64_t ns)
{
    if (field->tick_ns == 1 && field->tick_divisor == 1)
        return ns;
    __int128 scaled = (__int128)ns * field->tick_divisor;
    return (int64_t)(scaled / field->tick_ns - (scaled % field->tick_ns < 0));
}

static inline uint64_t time_raw(const nt_field *field, int64_t ns)
{
    if (field->type == NT_FLOAT)
        return float_raw(field, (double)((long double)ns * field->tick_divisor / field->tick_ns));
    return (uint64_t)ns_to_ticks(field, ns);
}

/* Writes the whole-number `toa_base` for a time, and returns the time that it stands for. */
static int64_t store_base(const nt_profile *profile, uint8_t *base, int64_t ns)
{
    int64_t ticks = ns_to_ticks(&profile->toa_base, ns);
    store_raw(profile, &profile->toa_base, base, (uint64_t)ticks);
    return ticks_to_ns(&profile->toa_base, ticks);
}

/* Returns false, having written nothing, if `may_refuse` and the TOA is too far from the frame's. */
static inline bool store_record(nt_encoder *encoder, const nt_pulses *pulses, size_t i, uint8_t *record,
                                int64_t base_ns, bool may_refuse)
{
    const nt_profile *profile = &encoder->profile;
    if (profile->toa_base.size && !profile->toa_base_in_header)
        base_ns = store_base(profile, record, pulses->toa[i]);
    uint64_t toa = time_raw(&profile->toa, (int64_t)((uint64_t)pulses->toa[i] - (uint64_t)base_ns));
    if (profile->toa_base.size && profile->toa.type != NT_FLOAT) {
        uint64_t clipped = 0;
        toa = fit(&profile->toa, (int64_t)toa, &clipped);
        if (clipped && may_refuse)
            return false;
        encoder->clipped += clipped;
    }
    store_raw(profile, &profile->toa, record, toa);
    store_raw(profile, &profile->valid, record, profile->valid.special);
    store_value(encoder, &profile->rf, record, pulses->rf[i]);
    store_value(encoder, &profile->pd, record, pulses->pd[i]);
    store_value(encoder, &profile->amp, record, pulses->amp[i]);
    double doa = pulses->doa ? pulses->doa[i] : NAN;
    if (profile->doa.size && profile->doa.type != NT_FLOAT) { /* into the turn that the field covers */
        double lowest = profile->doa.type == NT_SIGNED ? -180 : profile->doa.add;
        doa -= 360 * floor((doa - lowest) / 360);
    }
    store_value(encoder, &profile->doa, record, doa);
    return true;
}

/* Writes a frame of the pulses from *next on, moves *next past them, and returns the frame's size. */
static size_t store_frame(nt_encoder *encoder, const crc_tables *crc, const nt_pulses *pulses, const int64_t *due,
                          size_t *next, uint8_t *frame)
{
    const nt_profile *profile = &encoder->profile;
    bool counted = profile->count.size;
    size_t first = *next, records = 0;
    memset(frame, 0, profile->header_size);
    int64_t base_ns =
        profile->toa_base_in_header && first < pulses->count ? store_base(profile, frame, pulses->toa[first]) : 0;
    for (; records < encoder->frame_records && first + records < pulses->count; records++) {
        uint8_t *record = frame + profile->header_size + records * profile->record_size;
        bool may_close = counted && records;
        if (may_close && due[first + records] - due[first] > encoder->packet_span)
            break;
        memset(record, 0, profile->record_size);
        if (!store_record(encoder, pulses, first + records, record, base_ns, may_close && profile->toa_base_in_header))
            break;
    }
    *next += records;
    size_t filled = profile->header_size + records * profile->record_size;
    records = counted ? records : profile->records;
    size_t size = frame_size(profile, records), end = profile->header_size + records * profile->record_size;
    memset(frame + filled, 0, size - filled);

    memcpy(frame, profile->sync, profile->sync_size);
    store_raw(profile, &profile->version, frame, profile->version.special);
    store_value(encoder, &profile->count, frame, (double)records);
    store_raw(profile, &profile->sequence, frame, encoder->sequence);
    store_raw(profile, &profile->stream, frame, encoder->stream);
    store_raw(profile, &profile->has_doa, frame, pulses->doa != NULL);
    const nt_checksum *checksum = &profile->checksum;
    if (checksum->size)
        store_word(frame + end, checksum->size, checksum->big_endian, nt_checksum_of(checksum, crc, frame, end));
    encoder->sequence += profile->sequence_counts_frames ? 1 : records;
    return size;
}

size_t nt_encode(nt_encoder *encoder, const nt_pulses *pulses, const int64_t *due, uint8_t *bytes, int64_t *byte_ends,
                 int64_t *pulse_ends)
{
    crc_tables crc;
    nt_crc_prepare(&encoder->profile.checksum, &crc);
    size_t largest = frame_size(&encoder->profile, encoder->frame_records), packets = 0, written = 0, next = 0;
    do {
        size_t start = written, first = next;
        do
            written += store_frame(encoder, &crc, pulses, due, &next, bytes + written);
        while (next < pulses->count && written - start + largest <= encoder->packet_size &&
               due[next] - due[first] <= encoder->packet_span);
        byte_ends[packets] = (int64_t)written;
        pulse_ends[packets++] = (int64_t)next;
    } while (next < pulses->count);
    return packets;
}
