/* Counts over a window's pulses. Every index must fit its array. */

/* counts[value[i]] += 1 */
void nt_tally(const uint16_t *value, size_t count, uint32_t *counts);

/* Lists the rows whose value is flagged with a 1, and returns their number. `rows` has room for all. */
size_t nt_select(const uint16_t *value, size_t count, const uint8_t *is_wanted, int64_t *rows);

/* Sorts the rows by their value's group, without those whose group is `groups` or more. Those of g are from
 * rows[starts[g]] to before rows[starts[g + 1]]. `starts` comes as `groups` + 2 zeros. `scratch` has room for all rows. */
void nt_group(const uint16_t *value, size_t count, const uint16_t *group_of, uint32_t groups, uint32_t *scratch,
              uint32_t *starts, int64_t *rows);

/* counts[k] = how many of value[start[k]] to value[end[k] - 1] lie above low[k] and at or below high[k] */
void nt_count_between(const float *value, const int64_t *start, const int64_t *end, const float *low,
                      const float *high, size_t count, uint32_t *counts);

/* The first row from `from` on whose value is below `low` or above `high`, which is no less; or else `count`. */
size_t nt_first_outside(const int64_t *value, size_t from, size_t count, int64_t low, int64_t high);
