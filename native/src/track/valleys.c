/* Where to cut sorted values so as to part the clusters among them, whatever their scale. */
#include "track.h"

/* Density is read from the span of k values. This is the ratio of two spans that chance does not reach. */
static float chance_ratio(const nt_tuning *tuning, uint32_t k, uint32_t count)
{
    float deviations = sqrtf(2 * logf(most((float)count / (float)k, 2))) + tuning->valley_margin;
    return expf(2 * deviations / sqrtf((float)k));
}

typedef struct {
    uint32_t made;
    float unevenness; /* the longest over the shortest */
} spanned;

static spanned spans_of(float *restrict spans, const float *restrict x, uint32_t count, uint32_t k, uint32_t stride)
{
    float rounding = 3e-7f * most(fabsf(x[0]), fabsf(x[count - 1])) + 1e-20f;
    size_t made = count > k ? (count - k + stride - 1) / stride : 0, i = 0;
    v4 shortest = {INFINITY, INFINITY, INFINITY, INFINITY}, longest = {0};
    for (; i + 4 <= made; i += 4) {
        const float *at = x + i * stride, *end = at + k;
        v4 four = stride == 1 ? V(end) - V(at)
                              : (v4){end[0], end[stride], end[2 * stride], end[3 * stride]} -
                                    (v4){at[0], at[stride], at[2 * stride], at[3 * stride]};
        V(spans + i) = four += rounding;
        shortest = lesser(four, shortest), longest = greater(four, longest);
    }
    float low = least(least(shortest[0], shortest[1]), least(shortest[2], shortest[3]));
    float high = most(most(longest[0], longest[1]), most(longest[2], longest[3]));
    for (; i < made; i++) {
        spans[i] = x[i * stride + k] - x[i * stride] + rounding;
        low = least(spans[i], low), high = most(spans[i], high);
    }
    return (spanned){(uint32_t)made, high / low};
}

/* A cut in each stretch that is much sparser than some stretch on either side of it. */
uint32_t valleys(const nt_tuning *tuning, float *spans, const float *x, uint32_t count, uint32_t k, uint32_t *cuts)
{
    if (count < 2 * k + 2)
        return 0;
    uint32_t stride = count > 8 * k ? k / 2 : 1;
    spanned all = spans_of(spans, x, count, k, stride);
    uint32_t made = all.made, found = 0;
    float *after = spans + made, before = INFINITY, ratio = tuning->least_valley;
    if (all.unevenness < ratio || all.unevenness < (ratio = most(chance_ratio(tuning, k, count), ratio)))
        return 0;
    after[made - 1] = spans[made - 1];
    for (uint32_t i = made - 1; i--;)
        after[i] = least(spans[i], after[i + 1]);
    for (uint32_t i = 0, start = 0, inside = 0; i < made && found < MOST_CUTS; i++) {
        before = least(spans[i], before);
        uint32_t sparse = spans[i] > ratio * most(before, after[i]);
        if (sparse && !inside)
            start = i;
        if (inside && !sparse) {
            uint32_t widest = start * stride + 1;
            for (uint32_t j = widest; j <= (i - 1) * stride + k; j++)
                widest = x[j] - x[j - 1] > x[widest] - x[widest - 1] ? j : widest;
            if (!found || widest > cuts[found - 1])
                cuts[found++] = widest;
        }
        inside = sparse;
    }
    return found;
}

/* Cuts on both sides of the densest peak, where it has fallen to a floor of noise. */
uint32_t shoulders(const nt_tuning *tuning, float *spans, const float *x, uint32_t count, uint32_t k, uint32_t *cuts,
                   uint32_t *peak_part)
{
    uint32_t stride = count > 8 * k ? k / 2 : 1;
    spanned all = spans_of(spans, x, count, k, stride);
    uint32_t made = all.made, peak = 0, found = 0;
    if (made < 2 || all.unevenness < tuning->least_shoulder)
        return 0;
    for (uint32_t i = 1; i < made; i++)
        peak = spans[i] < spans[peak] ? i : peak;
    float least_ratio = tuning->least_shoulder, limit = spans[peak] * most(chance_ratio(tuning, k, count), least_ratio);
    uint32_t left = peak, right = peak;
    for (int pass = 0; pass < 2; pass++) { /* the densest span is so partly by chance: judge again by the whole peak */
        while (left && spans[left - 1] <= limit)
            left--;
        while (right + 1 < made && spans[right + 1] <= limit)
            right++;
        uint32_t from = left * stride, to = right * stride + k, quarter = (to - from) / 4;
        limit = most(limit,
                     (x[to - quarter] - x[from + quarter]) / (float)(to - from - 2 * quarter) * (float)k * least_ratio);
    }
    *peak_part = left > 0;
    if (left)
        cuts[found++] = left * stride;
    if (right + 1 < made)
        cuts[found++] = right * stride + k + 1;
    return found;
}
