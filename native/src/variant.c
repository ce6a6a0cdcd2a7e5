/* Chooses the instruction set that the kernels run with. */
#include "noctule.h"

static int chosen;

#if defined(__x86_64__)
static const char *const names[] = {"baseline", "avx2", "avx512"};

int nt_variant_count(void)
{
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2"))
        return 1;
    int avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                 __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return avx512 ? 3 : 2;
}
#else
#if defined(__aarch64__)
static const char *const names[] = {"neon"};
#else
static const char *const names[] = {"baseline"};
#endif

int nt_variant_count(void) { return 1; }
#endif

const char *nt_variant_name(int variant) { return names[variant]; }

int nt_variant(void) { return chosen; }

void nt_use_variant(int variant) { chosen = variant; }

__attribute__((constructor)) static void use_fastest(void) { chosen = nt_variant_count() - 1; }
