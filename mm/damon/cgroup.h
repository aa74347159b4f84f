/* SPDX-License-Identifier: GPL-2.0 */
/* Confining a context to the memory of a cgroup.  A context without one has all memory. */

#ifndef _DAMON_CGROUP_H
#define _DAMON_CGROUP_H

#include <linux/damon.h>

bool damon_cgroup_has_folio(const struct damon_ctx *ctx, struct folio *folio);
bool damon_cgroup_has_pfn(const struct damon_ctx *ctx, unsigned long pfn);
bool damon_cgroup_supported(void);
bool damon_cgroup_gone(const struct damon_ctx *ctx);

#endif /* _DAMON_CGROUP_H */
