/* Byte sums, byte XORs, and any CRC of 8, 16 or 32 bits, eight bytes at a step.
 *
 * A CRC that is not reflected is kept with its bytes swapped, so that both kinds shift right and share one loop. */
#include "wire.h"

static uint32_t mirror(uint32_t word, uint32_t bits)
{
    uint32_t mirrored = 0;
    for (uint32_t bit = 0; bit < bits; bit++)
        mirrored |= (word >> bit & 1) << (bits - 1 - bit);
    return mirrored;
}

void nt_crc_prepare(const nt_checksum *checksum, crc_tables *tables)
{
    if (!checksum->size || checksum->type != NT_CRC)
        return;
    uint32_t bits = 8 * checksum->size, mirrored = mirror(checksum->polynomial, bits);
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = checksum->reflected ? byte : mirror(byte, 8);
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? mirrored : 0);
        tables->slices[0][byte] = checksum->reflected ? crc : __builtin_bswap32(mirror(crc, 32));
    }
    for (int slice = 1; slice < 8; slice++)
        for (int byte = 0; byte < 256; byte++) {
            uint32_t crc = tables->slices[slice - 1][byte];
            tables->slices[slice][byte] = crc >> 8 ^ tables->slices[0][crc & 255];
        }
}

static uint32_t crc_of(const nt_checksum *checksum, const crc_tables *tables, const uint8_t *at, const uint8_t *end)
{
    uint32_t crc = (uint32_t)in_order(checksum->initial, checksum->size, !checksum->reflected);
    for (; end - at >= 8; at += 8) {
        uint64_t word = load_word(at, 8, false) ^ crc;
        crc = 0;
        for (int byte = 7; byte >= 0; byte--)
            crc ^= tables->slices[7 - byte][word >> 8 * byte & 255];
    }
    for (; at < end; at++)
        crc = crc >> 8 ^ tables->slices[0][(crc ^ *at) & 255];
    return (uint32_t)in_order(crc, checksum->size, !checksum->reflected) ^ checksum->final_xor;
}

uint32_t nt_checksum_of(const nt_checksum *checksum, const crc_tables *tables, const uint8_t *frame, size_t end)
{
    if (checksum->type == NT_CRC)
        return crc_of(checksum, tables, frame + checksum->start, frame + end);
    uint32_t total = 0;
    for (size_t i = checksum->start; i < end; i++)
        total = checksum->type == NT_SUM ? total + frame[i] : total ^ frame[i];
    return total & (uint32_t)low_bits(8 * checksum->size);
}
