/* Bit fields and checksums, for the decoder and the encoder alike. The host is little-endian. */
#ifndef NT_WIRE_H
#define NT_WIRE_H

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "noctule.h"

static inline uint64_t low_bits(uint32_t bits) { return bits < 64 ? ((uint64_t)1 << bits) - 1 : UINT64_MAX; }

static inline uint64_t in_order(uint64_t word, uint32_t size, bool big_endian)
{
    return big_endian ? __builtin_bswap64(word) >> (64 - 8 * size) : word;
}

/* A copy of constant size is one instruction. */
static inline uint64_t load_word(const uint8_t *at, uint32_t size, bool big_endian)
{
    uint64_t word = 0;
    if (size == 4) {
        uint32_t half;
        memcpy(&half, at, 4);
        word = half;
    } else if (size == 8) {
        memcpy(&word, at, 8);
    } else {
        for (uint32_t i = 0; i < size; i++)
            word |= (uint64_t)at[i] << 8 * i;
    }
    return in_order(word, size, big_endian);
}

static inline void store_word(uint8_t *at, uint32_t size, bool big_endian, uint64_t word)
{
    word = in_order(word, size, big_endian);
    if (size == 4) {
        uint32_t half = (uint32_t)word;
        memcpy(at, &half, 4);
    } else {
        for (uint32_t i = 0; i < size; i++)
            at[i] = (uint8_t)(word >> 8 * i);
    }
}

static inline uint64_t load_raw(const nt_profile *profile, const nt_field *field, const uint8_t *base)
{
    return load_word(base + field->offset, field->size, profile->big_endian) >> field->shift & low_bits(field->bits);
}

static inline int64_t sign_extend(uint64_t raw, uint32_t bits) { return (int64_t)(raw << (64 - bits)) >> (64 - bits); }

static inline double raw_number(const nt_field *field, uint64_t raw)
{
    if (field->type != NT_FLOAT)
        return field->type == NT_SIGNED ? (double)sign_extend(raw, field->bits) : (double)raw;
    union {
        uint32_t raw;
        float value;
    } narrow = {(uint32_t)raw};
    union {
        uint64_t raw;
        double value;
    } wide = {raw};
    return field->size == 4 ? narrow.value : wide.value;
}

/* NaN for a field that is absent or not measured. */
static inline double load_value(const nt_profile *profile, const nt_field *field, const uint8_t *base)
{
    if (!field->size)
        return NAN;
    uint64_t raw = load_raw(profile, field, base);
    return field->has_special && raw == field->special ? NAN : raw_number(field, raw) * field->scale + field->add;
}

static inline double tick_ns(const nt_field *field) { return (double)field->tick_ns / (double)field->tick_divisor; }

/* Wraps rather than overflows, since a damaged count can be anything. */
static inline int64_t ticks_to_ns(const nt_field *field, int64_t ticks)
{
    if (field->tick_divisor == 1)
        return (int64_t)((uint64_t)ticks * field->tick_ns);
    return (int64_t)((__int128)ticks * field->tick_ns / field->tick_divisor);
}

static inline size_t frame_size(const nt_profile *profile, size_t records)
{
    return profile->header_size + records * profile->record_size + profile->checksum.size + profile->trailer_size;
}

typedef struct {
    uint32_t slices[8][256];
} crc_tables;

void nt_crc_prepare(const nt_checksum *checksum, crc_tables *tables);
/* The checksum of a frame in which it lies at byte `end`. */
uint32_t nt_checksum_of(const nt_checksum *checksum, const crc_tables *tables, const uint8_t *frame, size_t end);

#endif
