#include "case.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static void require(int holds, const char *what, const char *fault, size_t at)
{
    if (!holds) {
        fprintf(stderr, "%s: %s %zu\n", what, fault, at);
        exit(1);
    }
}

void *zeros(size_t size)
{
    void *memory = calloc(size + 1, 1);
    require(memory != NULL, "memory", "no room for", size);
    return memory;
}

array next_array(void)
{
    uint64_t size = 0;
    require(fread(&size, sizeof size, 1, stdin) == 1, "case", "ends before an array of size", 0);
    array next = {size ? zeros(size) : NULL, size};
    require(!size || fread(next.data, size, 1, stdin) == 1, "case", "ends within an array of size", size);
    return next;
}

nt_pulses next_pulses(void)
{
    array toa = next_array();
    nt_pulses pulses = {.count = toa.size / sizeof(int64_t), .toa = toa.data};
    pulses.rf = next_array().data;
    pulses.pd = next_array().data;
    pulses.amp = next_array().data;
    pulses.doa = next_array().data;
    return pulses;
}

static const void *next_of_size(const char *what, size_t size)
{
    array wanted = next_array();
    require(wanted.size == size, what, "has the wrong size,", size);
    return wanted.data;
}

void expect(const char *what, const void *found, size_t size)
{
    const uint8_t *wanted = next_of_size(what, size);
    for (size_t i = 0; i < size; i++)
        require(((const uint8_t *)found)[i] == wanted[i], what, "differs at byte", i);
}

void expect_near(const char *what, const float *found, size_t count, float tolerance)
{
    const float *wanted = next_of_size(what, count * sizeof *found);
    for (size_t i = 0; i < count; i++)
        require(fabsf(found[i] - wanted[i]) <= tolerance, what, "differs at value", i);
}
