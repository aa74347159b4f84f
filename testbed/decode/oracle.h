/* SPDX-License-Identifier: GPL-2.0 */
/* What a decoder that shares nothing with ours says of an instruction. */

#ifndef ORACLE_H
#define ORACLE_H

#include "insn.h"

struct truth {
	unsigned int len;
	u64 writes;		/* by enum damon_reg */
	bool jumps;		/* The next instruction may not be the one after it. */
	bool has_target;
	u64 target;
	unsigned int nr_addrs;
	u64 addrs[10];		/* those that integer registers determine */
};

/* Returns false if the bytes are no instruction that it knows. */
bool oracle(struct truth *truth, const u8 *code, unsigned int avail, const struct damon_cpu *cpu);
/* The instruction of the last call, as text. */
const char *oracle_text(void);

#endif
