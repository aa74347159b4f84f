/* SPDX-License-Identifier: GPL-2.0 */
/* Heat by physical address, when pages migrate. */

#ifndef _DAMON_HEAT_MOVE_H
#define _DAMON_HEAT_MOVE_H

#include <linux/damon.h>

/* The content of these @bytes has gone from one physical address to another. */
struct damon_heat_move {
	u64 from, to, bytes;
};

void damon_heat_move(struct damon_ctx *ctx, const struct damon_heat_move *moves, unsigned int nr);

#endif /* _DAMON_HEAT_MOVE_H */
