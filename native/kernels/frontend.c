/* Synthesises each pulse's I/Q samples under a modulation hypothesis, and appends its parameters' embeddings.
 *
 * Every output is a point on the unit circle: the four modulations have a constant envelope, so power normalisation
 * cancels the amplitude exactly. A phase is reduced in float64 and then held as a 32-bit fraction of a turn, whose sums
 * and products wrap with no loss however many cycles the carrier makes. */
#include <math.h>

#include "kernel.h"

typedef uint32_t vphase __attribute__((vector_size(4 * NT_LANES)));

#define TAU 6.283185307179586
#define QUARTER_TURN 0x40000000u
#define HALF_TURN 0x80000000u

#define BANDWIDTH_MHZ 1.0
#define EMBEDDING_RATIO 0.5623413251903491 /* 10000 ^ (-1 / NT_EMBEDDING) */
#define PD_SCALE 100.0                     /* PD is embedded as PD_SCALE x ln(ns) */

/* Far past any analyzer, and small enough for as_phase. */
#define MAX_RF_MHZ 1e6
#define MAX_PD_NS 1e8
#define MAX_AMP_DB 1e3

enum { HOPS = 8, CHIPS = 13 };
static const uint8_t hop_code[HOPS] = {1, 5, 2, 7, 6, 4, 0, 3};
static const uint8_t barker_code[CHIPS] = {0, 0, 0, 0, 0, 1, 1, 0, 0, 1, 0, 1, 0};
/* Whole cycles to the circle, so that 359.9 degrees lies beside 0. */
static const double doa_harmonics[NT_EMBEDDING] = {87, 66, 50, 38, 29, 22, 17, 13, 10, 8, 6, 5, 4, 3, 2, 1};

/* What is the same for every pulse. */
typedef struct {
    uint32_t sample[NT_IQ_SAMPLES], square[NT_IQ_SAMPLES], hop[NT_IQ_SAMPLES], chip[NT_IQ_SAMPLES];
    float wave[NT_IQ_SAMPLES];
    double rates[NT_EMBEDDING];
} shapes;

static inline vphase load_phases(const uint32_t *from)
{
    vphase value;
    memcpy(&value, from, sizeof value);
    return value;
}

/* For |turns| < 2^19 the sum's last 32 bits are the fraction. */
static inline uint32_t as_phase(double turns)
{
    double shifted = turns + 0x1.8p20;
    uint64_t bits;
    memcpy(&bits, &shifted, sizeof bits);
    return (uint32_t)bits;
}

static inline double clamp(double value, double low, double high)
{
    return value > low ? (value < high ? value : high) : low;
}

/* Good to 1e-6. The phase is mirrored into the quarter turn either side of zero, where an odd polynomial fits. */
static inline vfloat sine(vphase phase)
{
    vint far = (vint)(phase + QUARTER_TURN) < 0;
    vfloat x = __builtin_convertvector(vselect(far, (vint)(HALF_TURN - phase), (vint)phase), vfloat) * 0x1p-30f;
    vfloat x2 = x * x;
    return x * (1.5707907f + x2 * (-0.6458927f + x2 * (0.07943427f + x2 * -0.004333064f)));
}

static inline void store_points(vphase phase, float *real)
{
    vfloat cosines = sine(phase + QUARTER_TURN), sines = sine(phase);
    memcpy(real, &cosines, sizeof cosines);
    memcpy(real + NT_SIGNAL_LENGTH, &sines, sizeof sines);
}

static void fill_shapes(shapes *s)
{
    for (uint32_t n = 0; n < NT_IQ_SAMPLES; n++) {
        s->sample[n] = n;
        s->square[n] = n * n;
        s->hop[n] = n * hop_code[n * HOPS / NT_IQ_SAMPLES];
        s->chip[n] = HALF_TURN * barker_code[n * CHIPS / NT_IQ_SAMPLES];
    }
    for (int n = 0; n < NT_IQ_SAMPLES; n += NT_LANES) {
        vfloat wave = sine(load_phases(s->sample + n) * as_phase(1.0 / NT_IQ_SAMPLES));
        memcpy(s->wave + n, &wave, sizeof wave);
    }
    s->rates[0] = 1 / TAU;
    for (int i = 1; i < NT_EMBEDDING; i++)
        s->rates[i] = s->rates[i - 1] * EMBEDDING_RATIO;
}

/* The samples span the pulse. */
static inline void synthesise(const shapes *s, double rf_mhz, double pd_us, unsigned hypothesis, float *real)
{
    double step = rf_mhz * pd_us / NT_IQ_SAMPLES, spread = BANDWIDTH_MHZ * pd_us;
    uint32_t carrier = as_phase(step - (double)(int64_t)step);
    uint32_t chirp = hypothesis & NT_MOD_LFM ? as_phase(spread / (2 * NT_IQ_SAMPLES * NT_IQ_SAMPLES)) : 0;
    uint32_t hop = hypothesis & NT_MOD_FSK ? as_phase(spread / (HOPS * NT_IQ_SAMPLES)) : 0;
    uint32_t chips = hypothesis & NT_MOD_PSK ? HALF_TURN : 0;
    float depth = (float)(spread / (2 * TAU));
    for (int n = 0; n < NT_IQ_SAMPLES; n += NT_LANES) {
        vphase phase = load_phases(s->sample + n) * carrier + load_phases(s->square + n) * chirp +
                       load_phases(s->hop + n) * hop + (load_phases(s->chip + n) & chips);
        if (hypothesis & NT_MOD_NLFM) {
            vfloat turns = vload(s->wave + n) * depth;
            turns -= __builtin_convertvector(__builtin_convertvector(turns, vint), vfloat);
            phase += (vphase)__builtin_convertvector(turns * 0x1p31f, vint) << 1;
        }
        store_points(phase, real + n);
    }
}

static inline void embed(int known, double value, const double *rates, float *real)
{
    if (!known) {
        memset(real, 0, NT_EMBEDDING * sizeof *real);
        memset(real + NT_SIGNAL_LENGTH, 0, NT_EMBEDDING * sizeof *real);
        return;
    }
    uint32_t phases[NT_EMBEDDING];
    for (int i = 0; i < NT_EMBEDDING; i++)
        phases[i] = as_phase(value * rates[i]);
    for (int i = 0; i < NT_EMBEDDING; i += NT_LANES)
        store_points(load_phases(phases + i), real + i);
}

NT_KERNEL(void, nt_front_end, (const nt_pulses *pulses, const uint8_t *hypotheses, unsigned features, float *signal),
          (pulses, hypotheses, features, signal))
{
    shapes s;
    fill_shapes(&s);
    for (size_t p = 0; p < pulses->count; p++, signal += 2 * NT_SIGNAL_LENGTH) {
        int has_rf = features & NT_READ_RF && isfinite(pulses->rf[p]);
        int has_pd = features & NT_READ_PD && isfinite(pulses->pd[p]);
        int has_amp = features & NT_READ_AMP && isfinite(pulses->amp[p]);
        int has_doa = features & NT_READ_DOA && pulses->doa && isfinite(pulses->doa[p]);
        double rf = has_rf ? clamp(pulses->rf[p], 0, MAX_RF_MHZ) : 0;
        double pd = has_pd ? clamp(pulses->pd[p], 1, MAX_PD_NS) : 1;
        double doa = has_doa ? pulses->doa[p] : 0;
        if (fabs(doa) > 360)
            doa = fmod(doa, 360);

        synthesise(&s, rf, pd / 1e3, hypotheses[p], signal);
        float *embeddings = signal + NT_IQ_SAMPLES;
        embed(has_pd, PD_SCALE * log(pd), s.rates, embeddings);
        embed(has_amp, clamp(pulses->amp[p], -MAX_AMP_DB, MAX_AMP_DB), s.rates, embeddings + NT_EMBEDDING);
        embed(has_rf, rf, s.rates, embeddings + 2 * NT_EMBEDDING);
        embed(has_doa, doa / 360, doa_harmonics, embeddings + 3 * NT_EMBEDDING);
    }
}
