/* rates.c: conversions between enum ibv_rate and link speeds. */
#include "base/util.h"

#include <infiniband/verbs.h>

#define FIRST_RATE IBV_RATE_2_5_GBPS
#define NO_SPEED (-1)

enum unit {
	UNIT_MBPS,
	UNIT_MULTIPLE, /* of 2.5 Gb/s */
	UNIT_COUNT,
};

/* In the order of enum ibv_rate, from FIRST_RATE. */
static const int speeds[][UNIT_COUNT] = {
	{ 2500, 1 },	      { 10000, 4 },	   { 30000, 12 },	 { 5000, 2 },
	{ 20000, 8 },	      { 40000, 16 },	   { 60000, 24 },	 { 80000, 32 },
	{ 120000, 48 },	      { 14062, NO_SPEED }, { 56250, NO_SPEED },	 { 112500, NO_SPEED },
	{ 168750, NO_SPEED }, { 25781, NO_SPEED }, { 103125, NO_SPEED }, { 206250, NO_SPEED },
	{ 309375, NO_SPEED }, { 28125, 11 },	   { 53125, 20 },	 { 425000, 160 },
	{ 637500, 240 },      { 850000, 320 },	   { 1275000, 480 },
};

static int speed_of(enum ibv_rate rate, enum unit unit)
{
	unsigned row = (unsigned)rate - FIRST_RATE;

	return row < ARRAY_LEN(speeds) ? speeds[row][unit] : NO_SPEED;
}

static enum ibv_rate rate_of(int speed, enum unit unit)
{
	for (unsigned row = 0; speed != NO_SPEED && row < ARRAY_LEN(speeds); row++)
		if (speeds[row][unit] == speed)
			return FIRST_RATE + row;
	return IBV_RATE_MAX;
}

EXPORT int ibv_rate_to_mult(enum ibv_rate rate)
{
	return speed_of(rate, UNIT_MULTIPLE);
}

EXPORT int ibv_rate_to_mbps(enum ibv_rate rate)
{
	return speed_of(rate, UNIT_MBPS);
}

EXPORT enum ibv_rate mult_to_ibv_rate(int mult)
{
	return rate_of(mult, UNIT_MULTIPLE);
}

EXPORT enum ibv_rate mbps_to_ibv_rate(int mbps)
{
	return rate_of(mbps, UNIT_MBPS);
}
