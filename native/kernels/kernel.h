/* What every kernel shares: vectors as wide as this build's registers, and dispatch between builds. */
#ifndef NT_KERNEL_H
#define NT_KERNEL_H

#include <string.h>

#include "noctule.h"

typedef float vfloat __attribute__((vector_size(4 * NT_LANES)));
typedef int32_t vint __attribute__((vector_size(4 * NT_LANES)));

static inline vfloat vload(const float *from)
{
    vfloat value;
    memcpy(&value, from, sizeof value);
    return value;
}

static inline vint vselect(vint mask, vint yes, vint no) { return (mask & yes) | (~mask & no); }

#define NT_PASTE(name, variant) name##_##variant
#define NT_NAME(name, variant) NT_PASTE(name, variant)

#if !defined(NT_DISPATCHER)
#define NT_DISPATCH(type, name, parameters, arguments)
#elif defined(__x86_64__)
#define NT_DISPATCH(type, name, parameters, arguments)                                            \
    type name##_baseline parameters, name##_avx2 parameters, name##_avx512 parameters;            \
    type name parameters                                                                          \
    {                                                                                             \
        static type(*const variants[]) parameters = {name##_baseline, name##_avx2, name##_avx512}; \
        return variants[nt_variant()] arguments;                                                  \
    }
#else
#define NT_DISPATCH(type, name, parameters, arguments) \
    type name##_baseline parameters;                   \
    type name parameters { return name##_baseline arguments; }
#endif

/* Opens the definition of a public function. The baseline build also gets `name` itself, which calls the variant in
 * use:  NT_KERNEL(void, nt_scale, (float *x, size_t n), (x, n)) { ... } */
#define NT_KERNEL(type, name, parameters, arguments) \
    NT_DISPATCH(type, name, parameters, arguments)   \
    type NT_NAME(name, NT_VARIANT) parameters

#endif
