#include "cli/top_rates.h"

#include "base/util.h"
#include "cli/stats_report.h"

#include <stdlib.h>

static const char *const traffic_fields[] = { "bytes_sent", "bytes_received", "messages_sent",
					      "messages_received" };

struct rank {
	double weights[3];
	size_t index;
};

static void turn_into_rates(json_t *row, const json_t *before, double seconds)
{
	/* The counters of a program that does not answer are old. */
	bool known = before && seconds > 0 && !json_is_false(report_find(row, "answering")) &&
		     !json_is_false(report_find(before, "answering"));

	for (size_t i = 0; i < ARRAY_LEN(traffic_fields); i++) {
		const char *field = traffic_fields[i];
		json_int_t growth = report_number(row, field) - report_number(before, field);

		json_object_set_new(row, field,
				    known && growth >= 0 ? json_real((double)growth / seconds)
							 : json_null());
	}
}

json_t *rate_rows(const json_t *report, const json_t *previous, enum view view)
{
	json_int_t elapsed =
		report_number(report, "uptime_ms") - report_number(previous, "uptime_ms");
	json_t *rows = view_rows(report, view);
	json_t *old_rows = view_rows(previous, view);
	json_t *by_key = json_object();
	json_t *row;
	size_t i;

	json_array_foreach(old_rows, i, row)
		json_object_set(by_key, report_text(row, "key"), row);
	json_array_foreach(rows, i, row)
		turn_into_rates(row, json_object_get(by_key, report_text(row, "key")),
				(double)elapsed / 1000);
	json_decref(by_key);
	json_decref(old_rows);
	return rows;
}

static double both_ways(const json_t *row, const char *const fields[2])
{
	return json_number_value(report_find(row, fields[0])) +
	       json_number_value(report_find(row, fields[1]));
}

static int compare_ranks(const void *left, const void *right)
{
	const struct rank *a = left;
	const struct rank *b = right;

	for (size_t i = 0; i < ARRAY_LEN(a->weights); i++) {
		if (a->weights[i] != b->weights[i])
			return a->weights[i] > b->weights[i] ? -1 : 1;
	}
	return (a->index > b->index) - (a->index < b->index);
}

json_t *busiest_first(const json_t *rows)
{
	size_t count = json_array_size(rows);
	struct rank *ranks = report_allocate((count + 1) * sizeof(*ranks));
	json_t *sorted = json_array();

	for (size_t i = 0; i < count; i++) {
		const json_t *row = json_array_get(rows, i);

		ranks[i] =
			(struct rank){ .weights = { json_is_string(report_find(row, "waiting_for")),
						    both_ways(row, traffic_fields),
						    both_ways(row, traffic_fields + 2) },
				       .index = i };
	}
	qsort(ranks, count, sizeof(*ranks), compare_ranks);
	for (size_t i = 0; i < count; i++)
		json_array_append(sorted, json_array_get(rows, ranks[i].index));
	free(ranks);
	return sorted;
}
