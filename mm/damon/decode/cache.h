/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What earlier samples have learnt of the code.  Most fall in a few hot loops.
 *
 * An entry is found by the bytes that it was made from, as just read from the
 * task.  So one cache serves all tasks, and nothing ever has to be flushed.
 */

#ifndef _DAMON_DECODE_CACHE_H
#define _DAMON_DECODE_CACHE_H

#include "insn.h"

/* The instruction at @ip, which is within @bytes. */
struct damon_cached_insn {
	u64 ip, bytes;
	struct damon_insn insn;
};

/**
 * struct damon_site - A place at which a task was interrupted.
 * @hash:	Of its address and of the bytes before it.  A collision costs a wrong guess.
 * @starts:	A bit for each of those bytes at which an instruction starts.
 * @joins:	A bit for each that one of them branches to.
 * @rests:	The samples to leave out, as the last found no access within reach.
 */
struct damon_site {
	u32 hash, starts, joins, rests;
};

/* It starts zeroed, and takes one caller at a time. */
struct damon_decode_cache {
	struct damon_cached_insn insns[256];
	struct damon_site sites[512];
};

#endif /* _DAMON_DECODE_CACHE_H */
