// SPDX-License-Identifier: GPL-2.0
/*
 * When to start a round.  A round reads all the heat, so rounds grow rare while they find
 * nothing to do, until they take a fixed small part of the time.  An alarm starts one early.
 */

#include <linux/minmax.h>

#include "choice.h"

/* The least wait, and the most in milliseconds and in the cost of a round. */
#define TIER_MIN_WAIT		200
#define TIER_MAX_WAIT		8000
#define TIER_MAX_COSTS		256
#define TIER_REST_COSTS		1024

/* The samples that are judged together, and the most that make the usual share. */
#define TIER_FEW		128
#define TIER_USUAL		4096

/*
 * Raises the alarm, and returns true, if the fast side's share has fallen by a tenth and by four
 * sigmas, in @falls judgements in a row.
 */
bool tier_pace_watch(struct tier_pace *pace, u32 fast, u32 nr, unsigned int falls)
{
	struct tier_tally *usual = &pace->usual, *lately = &pace->lately;
	s64 expected, fall;

	lately->fast += fast;
	lately->nr += nr;
	if (lately->nr < TIER_FEW)
		return false;

	/* Both are counts in @lately, times usual->nr. */
	expected = (s64)usual->fast * lately->nr;
	fall = expected - (s64)lately->fast * usual->nr;
	if (10 * fall > expected && fall * fall * usual->nr >
	    16 * expected * (usual->nr - usual->fast + 1) * (usual->nr + lately->nr))
		pace->falls++;
	else
		pace->falls = 0;
	if (pace->falls && pace->falls < falls) {
		*lately = (struct tier_tally){};
		return false;
	}
	pace->alarmed |= pace->falls;

	usual->fast += lately->fast;
	usual->nr += lately->nr;
	if (usual->nr > TIER_USUAL) {
		usual->fast /= 2;
		usual->nr /= 2;
	}
	*lately = (struct tier_tally){};
	return pace->falls;
}

/* A fall of the share is expected, or has been dealt with. */
void tier_pace_forget(struct tier_pace *pace)
{
	pace->usual = (struct tier_tally){};
	pace->falls = 0;
}

bool tier_pace_due(struct tier_pace *pace, u64 now)
{
	return now - pace->ended >= (pace->alarmed ? min(pace->hold, pace->wait) : pace->wait);
}

/*
 * Lets the next round wait longer if the last added only the part 1 / @by of the events to the
 * fast side.  Rounds then take about that part of the time, as samples gather without them too.
 */
void tier_pace_gained(struct tier_pace *pace, u64 cost, u64 by)
{
	pace->wait = max(pace->wait, cost * min(by, TIER_MAX_COSTS / 4));
}

/* Samples come slowly now, so the next round would know no more than the last. */
void tier_pace_rest(struct tier_pace *pace, u64 cost)
{
	pace->wait = max(TIER_REST_COSTS * cost, TIER_MAX_WAIT);
}

/* Notes the end of a round, which took @cost without its fruitful moves. */
void tier_pace_ended(struct tier_pace *pace, u64 now, u64 cost, bool fruitful)
{
	u64 least = max(TIER_MIN_COSTS * cost, TIER_MIN_WAIT);
	u64 most = max(TIER_MAX_COSTS * cost, TIER_MAX_WAIT);

	if (fruitful) {
		pace->wait = least;
		pace->hold = least;
	} else if (pace->alarmed) {
		/* The heat may not have caught up yet.  But false alarms must grow rare too. */
		pace->wait = clamp(pace->hold, least, most);
		pace->hold = min(2 * pace->wait, most);
	} else {
		if (2 * pace->wait > most || pace->hold < least)
			pace->hold = least;
		pace->wait = clamp(2 * pace->wait, least, most);
	}
	pace->ended = now;
	pace->alarmed = false;
}
