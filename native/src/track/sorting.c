/* A stable sort of 32-bit keys: by insertion when they are few, else by radix. And a list of set flags. */
#include "track.h"

enum { FEW = 48 };

void sort_keys(uint32_t *keys, uint32_t *rows, size_t count, uint32_t *spare)
{
    if (count <= FEW) {
        for (size_t i = 1; i < count; i++) {
            uint32_t key = keys[i], row = rows[i];
            size_t j = i;
            for (; j && keys[j - 1] > key; j--) {
                keys[j] = keys[j - 1];
                rows[j] = rows[j - 1];
            }
            keys[j] = key;
            rows[j] = row;
        }
        return;
    }
    uint32_t places[4][256] = {{0}};
    for (size_t i = 0; i < count; i++)
        for (int digit = 0; digit < 4; digit++)
            places[digit][keys[i] >> 8 * digit & 255]++;
    uint32_t *from = keys, *from_rows = rows, *to = spare, *to_rows = spare + count, *swap;
    for (int digit = 0; digit < 4; digit++) {
        uint32_t *place = places[digit];
        if (place[from[0] >> 8 * digit & 255] == count)
            continue;
        for (uint32_t value = 0, sum = 0; value < 256; value++) {
            sum += place[value];
            place[value] = sum - place[value];
        }
        for (size_t i = 0; i < count; i++) {
            uint32_t at = place[from[i] >> 8 * digit & 255]++;
            to[at] = from[i];
            to_rows[at] = from_rows[i];
        }
        swap = from, from = to, to = swap;
        swap = from_rows, from_rows = to_rows, to_rows = swap;
    }
    if (from != keys) {
        memcpy(keys, from, count * sizeof *keys);
        memcpy(rows, from_rows, count * sizeof *rows);
    }
}

size_t list_set(const uint8_t *flags, size_t from, size_t to, uint32_t *rows)
{
    const uint64_t low = 0x7F7F7F7F7F7F7F7Fu;
    size_t count = 0, i = from;
    for (uint64_t eight; i + 8 <= to; i += 8) {
        memcpy(&eight, flags + i, 8);
        for (eight = eight ? (((eight & low) + low) | eight) & ~low : 0; eight; eight &= eight - 1)
            rows[count++] = (uint32_t)i + (uint32_t)__builtin_ctzll(eight) / 8;
    }
    for (; i < to; i++)
        rows[count] = (uint32_t)i, count += flags[i] != 0;
    return count;
}
