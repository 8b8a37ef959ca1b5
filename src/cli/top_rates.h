/* top_rates.h: rows as `top` shows them. Each function returns a new array. */
#ifndef CLI_TOP_RATES_H
#define CLI_TOP_RATES_H

#include "cli/stats_table.h"

/* As view_rows, with the traffic in each second since previous, or null where that is unknown.
 * Either report may be NULL. */
json_t *rate_rows(const json_t *report, const json_t *previous, enum view view);
/* QPs that wait come first, then the most bytes, then the most messages. */
json_t *busiest_first(const json_t *rows);

#endif
