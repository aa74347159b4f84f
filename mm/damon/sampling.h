/* SPDX-License-Identifier: GPL-2.0 */
/* Monitoring with samples: all that the core calls.  Without events, none does anything. */

#ifndef _DAMON_SAMPLING_H
#define _DAMON_SAMPLING_H

#include <linux/damon.h>
#include "commit.h"
#include "mode.h"
#include "sampling-heat.h"

#ifdef CONFIG_DAMON_REPORTS

void damon_sampling_destroy(struct damon_ctx *ctx);
int damon_sampling_start(struct damon_ctx *ctx);
void damon_sampling_arm(struct damon_ctx *ctx);
void damon_sampling_disarm(struct damon_ctx *ctx);
void damon_sampling_drain(struct damon_ctx *ctx, bool stats);
void damon_sampling_stop(struct damon_ctx *ctx);

#else

static inline void damon_sampling_destroy(struct damon_ctx *ctx) {}
static inline int damon_sampling_start(struct damon_ctx *ctx) { return 0; }
static inline void damon_sampling_arm(struct damon_ctx *ctx) {}
static inline void damon_sampling_disarm(struct damon_ctx *ctx) {}
static inline void damon_sampling_drain(struct damon_ctx *ctx, bool stats) {}
static inline void damon_sampling_stop(struct damon_ctx *ctx) {}

#endif /* CONFIG_DAMON_REPORTS */

#endif /* _DAMON_SAMPLING_H */
