// SPDX-License-Identifier: GPL-2.0
/* memsim's hardware, as a QEMU plugin: set-up, and what is instrumented when. */

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "branch.h"
#include "llc.h"
#include "sample.h"
#include "tag.h"

#define EXPORT __attribute__((visibility("default")))

EXPORT int qemu_plugin_version = QEMU_PLUGIN_VERSION;

static uint64_t plugin_id;

static void start(uint64_t id);

static void doorbell(unsigned int index, void *data)
{
	find_pc();
	regs->caller = this_vcpu(index) - vcpus;
	/* A reset is a plugin's only way to discard translated code. */
	if (regs->wanted_features != regs->features)
		qemu_plugin_reset(plugin_id, start);
}

static void translate(uint64_t id, struct qemu_tb *tb)
{
	uint64_t addr = qemu_plugin_tb_vaddr(tb);

	if (addr < USER_END) {
		if (enabled(MEMSIM_SAMPLE) || enabled(MEMSIM_EXACT))
			instrument_accesses(tb);
		if (enabled(MEMSIM_TAG))
			instrument_tags(tb);
		if (enabled(MEMSIM_BRANCH))
			instrument_branches(tb);
	} else if (addr == regs->doorbell) {
		qemu_plugin_register_vcpu_tb_exec_cb(tb, doorbell, CB_NO_REGS, NULL);
	} else if (enabled(MEMSIM_NEST) && addr >= regs->nest_start &&
		   addr < regs->nest_end) {
		instrument_nest(tb);
	}
}

/* Runs while no CPU does. */
static void start(uint64_t id)
{
	regs->features = regs->wanted_features;
	llc_resize(enabled(MEMSIM_LLC) ? regs->llc_size : 0);
	qemu_plugin_register_vcpu_tb_trans_cb(id, translate);
}

static struct memsim_regs *map_regs(const char *path)
{
	int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	void *map = MAP_FAILED;

	if (fd >= 0 && !ftruncate(fd, MEMSIM_SHM_SIZE))
		map = mmap(NULL, MEMSIM_SHM_SIZE, PROT_READ | PROT_WRITE,
			   MAP_SHARED, fd, 0);
	if (map == MAP_FAILED)
		fprintf(stderr, "memsim: %s: %s\n", path, strerror(errno));
	if (fd >= 0)
		close(fd);
	return map == MAP_FAILED ? NULL : map;
}

static bool parse_number(const char *text, uint64_t *number)
{
	char *end;

	errno = 0;
	*number = strtoull(text, &end, 0);
	return !errno && end != text && !*end;
}

EXPORT int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
	const char *path = NULL;
	uint64_t seed = 1;

	for (int i = 0; i < argc; i++) {
		if (!strncmp(argv[i], "shm=", 4)) {
			path = argv[i] + 4;
		} else if (strncmp(argv[i], "seed=", 5) ||
			   !parse_number(argv[i] + 5, &seed)) {
			fprintf(stderr, "memsim: '%s' is neither shm=FILE nor seed=NUMBER\n",
				argv[i]);
			return -1;
		}
	}
	if (!path) {
		fprintf(stderr, "memsim: shm=FILE is missing\n");
		return -1;
	}
	regs = map_regs(path);
	if (!regs)
		return -1;

	memset(regs, 0, offsetof(struct memsim_regs, phys));
	for (int i = 0; i < MEMSIM_MAX_CPUS; i++) {
		for (int j = 0; j < MEMSIM_NR_COUNTERS; j++)
			regs->cpus[i].counters[j].deadline = MEMSIM_NEVER;
		memsim_update_next(&regs->cpus[i]);
		vcpus[i].regs = &regs->cpus[i];
		vcpus[i].nest_random = seed + i;
	}
	regs->seed = seed;
	regs->magic = MEMSIM_MAGIC;
	plugin_id = id;
	start(id);
	return 0;
}
