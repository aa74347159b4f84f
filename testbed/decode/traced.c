// SPDX-License-Identifier: GPL-2.0
/*
 * traced MEMORY [CPUS]
 *
 * A short program whose every step is recorded, by QEMU or by itself.
 */

#include "util.h"

int main(int argc, char **argv)
{
#ifdef STEP_ITSELF
	sampler_step(run_libc, 100000, 1, 0, argv[2]);
#else
	run_libc();
#endif
	snapshot_memory(argv[1]);
	return 0;
}
