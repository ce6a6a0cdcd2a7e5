/* PulseFormer's front end: from one PDW to the network's input (docs/pulseformer.md). */

enum {
    NT_IQ_SAMPLES = 128,
    NT_EMBEDDING = 16, /* values for each of PD, AMP, RF and DOA, in that order */
    NT_SIGNAL_LENGTH = 192
};

/* A modulation hypothesis is a sum of these. */
enum { NT_MOD_LFM = 1, NT_MOD_NLFM = 2, NT_MOD_FSK = 4, NT_MOD_PSK = 8 };

/* So is the set of features that the front end may read. */
enum { NT_READ_RF = 1, NT_READ_PD = 2, NT_READ_AMP = 4, NT_READ_DOA = 8 };

/* Writes [count][2][NT_SIGNAL_LENGTH] values from -1 to 1, real parts first, whatever the pulses hold. The embedding of
 * a feature that is unread, absent or not finite is zero. There is one hypothesis a pulse. */
void nt_front_end(const nt_pulses *pulses, const uint8_t *hypotheses, unsigned features, float *signal);
