/* A test case on standard input: a row of arrays, each after its size in bytes as a uint64_t. The inputs of a call come
 * first, and then the outputs that it must give. */
#ifndef NT_CASE_H
#define NT_CASE_H

#include "noctule.h"

typedef struct {
    void *data; /* NULL when it is empty */
    size_t size;
} array;

array next_array(void);
nt_pulses next_pulses(void);
#define NEXT(type) (*(type *)next_array().data)

void *zeros(size_t size);

/* These end the program with status 1 unless `found` is the next array. */
void expect(const char *what, const void *found, size_t size);
void expect_near(const char *what, const float *found, size_t count, float tolerance);

#endif
