// SPDX-License-Identifier: GPL-2.0
/* A target's ticks, and its events a second: R of formula (1) in tree.c. */

#include "internal.h"

/* A little short, so that an aggregation of 100 ms is always a tick. */
#define HEAT_TICK_US		(90 * USEC_PER_MSEC)

/* What is recent: this long, and this many ticks unless they take very long. */
#define HEAT_RECENT_US		(3200 * USEC_PER_MSEC)
#define HEAT_RECENT_TICKS	8
#define HEAT_RECENT_MAX_US	(10 * USEC_PER_SEC)

#define HEAT_RATE_CHANGE	(12 * HEAT_ONE)

/* Fewer samples cannot tell a pause from a period that has shot up. */
#define HEAT_RATE_SAMPLES	16

static struct heat_tick heat_clock_sum(struct heat_clock *clock, u32 from, u32 to)
{
	struct heat_tick sum = {};

	for (struct heat_tick *tick = clock->ticks + from; tick <= clock->ticks + to; tick++) {
		sum.events += tick->events;
		sum.us += tick->us;
		sum.nr += tick->nr;
	}
	return sum;
}

static u64 heat_clock_rate(struct heat_tick sum)
{
	return mul_u64_u64_div_u64(sum.events, (u64)USEC_PER_SEC << DAMON_HEAT_RATE_SHIFT,
				   sum.us ?: 1);
}

/* Do the last @nr ticks clearly differ from the steady ones, by the part 1 / @by or more? */
static bool heat_clock_differs(struct heat_clock *clock, u32 nr, u32 by)
{
	struct heat_tick a = heat_clock_sum(clock, 1, nr);
	struct heat_tick b = heat_clock_sum(clock, nr + 1, clock->steady);
	u64 unit = max3(div64_u64(a.events, a.nr ?: 1), div64_u64(b.events, b.nr ?: 1), 1);
	u64 rate_a = heat_clock_rate(a), rate_b = heat_clock_rate(b);

	return b.us && abs_diff(rate_a, rate_b) > div_u64(max(rate_a, rate_b), by) &&
	       heat_evidence(div64_u64(a.events, unit) * HEAT_ONE, a.us,
			     div64_u64(b.events, unit) * HEAT_ONE, b.us) >= HEAT_RATE_CHANGE;
}

/* Is the open tick long enough?  The first few are shorter. */
bool heat_clock_due(struct heat_clock *clock)
{
	return clock->ticks[0].us >= HEAT_TICK_US ||
	       clock->ticks[0].us >= heat_clock_sum(clock, 1, clock->nr).us / 2;
}

/* The open tick is known to be short of samples, so it is no sign of a lower rate. */
void heat_clock_bridge(struct heat_clock *clock)
{
	struct heat_tick *tick = clock->ticks;
	u64 events = mul_u64_u64_div_u64(clock->rate, tick->us,
					 (u64)USEC_PER_SEC << DAMON_HEAT_RATE_SHIFT);

	tick->events = max(tick->events, events);
}

void heat_clock_advance(struct heat_clock *clock)
{
	struct heat_tick recent;
	u32 lasting;
	u64 us = 0;

	memmove(clock->ticks + 1, clock->ticks, HEAT_WINDOW * sizeof(*clock->ticks));
	clock->ticks[0] = (struct heat_tick){};
	clock->now++;

	for (clock->nr = 0; clock->nr < HEAT_WINDOW; clock->nr++) {
		if (!clock->ticks[clock->nr + 1].us)
			break;
		if (clock->nr >= 2 &&
		    us >= (clock->nr < HEAT_RECENT_TICKS ? HEAT_RECENT_MAX_US : HEAT_RECENT_US))
			break;
		us += clock->ticks[clock->nr + 1].us;
	}
	clock->steady = min(clock->steady + 1, clock->nr);

	/* The same rules as for a split, so that (1) stays right for those who did not change. */
	lasting = heat_lasting(clock);
	if (clock->ticks[1].nr >= HEAT_RATE_SAMPLES && heat_clock_differs(clock, 1, 2)) {
		if (clock->now - clock->stirred_at > lasting)
			clock->steady = 1;
		clock->stirred_at = clock->now;
	} else if (clock->steady > lasting && heat_clock_differs(clock, lasting, 10)) {
		clock->steady = lasting;
	}
	/* The tick of an abrupt change had some of each rate. */
	if (clock->steady == 2 && clock->nr > 2 && clock->ticks[1].nr >= HEAT_RATE_SAMPLES &&
	    clock->now - clock->changed_at == 1)
		clock->steady = 1;
	else if (clock->steady == 1)
		clock->changed_at = clock->now;
	clock->rate = heat_clock_rate(heat_clock_sum(clock, 1, clock->steady));
	recent = heat_clock_sum(clock, 1, clock->nr);
	clock->mean_rate = heat_clock_rate(recent);
	clock->nr_samples = recent.nr;
}
