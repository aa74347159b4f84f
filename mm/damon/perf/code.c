// SPDX-License-Identifier: GPL-2.0
/* The addresses of instructions and of branch targets, in place of data. */

#include "options.h"

#define DAMON_PERF_MAX_BRANCHES	64

void damon_perf_ask_for_code(const struct damon_perf_event_attr *attr, struct perf_event_attr *out)
{
	out->sample_type = PERF_SAMPLE_IP;
	if (attr->address != DAMON_PERF_ADDRESS_BRANCH)
		return;
	out->sample_type |= PERF_SAMPLE_BRANCH_STACK;
	out->branch_sample_type = PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER;
	/* It limits branch stacks too, and only the system call sets it. */
	out->sample_max_stack = DAMON_PERF_MAX_BRANCHES;
}

static void damon_perf_read_branches(struct damon_perf_sample *sample,
				     const struct perf_branch_stack *stack)
{
	const struct damon_feed *feed = &sample->pf->feed;
	/*
	 * A lockless walk on arm64 spins while a contiguous block of PTEs is half
	 * written, and we may have interrupted the writer.
	 */
	bool usable = !IS_ENABLED(CONFIG_ARM64_CONTPTE) || user_mode(sample->regs) ||
		      !(feed->physical || feed->attr.page_size);

	for (u64 i = 0; i < stack->nr; i++) {
		sample->virt = usable ? damon_perf_virt(stack->entries[i].to) : 0;
		damon_perf_deliver_one(sample);
	}
}

void damon_perf_read_code(struct damon_perf_sample *sample)
{
	const struct perf_sample_data *data = sample->data;

	sample->has_phys = false;
	/* PEBS puts the exact instruction in the sample, and others in the registers. */
	sample->virt = damon_perf_virt(data->sample_flags & PERF_SAMPLE_IP ? data->ip :
				       perf_instruction_pointer(sample->counter, sample->regs));
	damon_perf_deliver_one(sample);

	if (sample->pf->feed.attr.address == DAMON_PERF_ADDRESS_BRANCH &&
	    data->sample_flags & PERF_SAMPLE_BRANCH_STACK && data->br_stack)
		damon_perf_read_branches(sample, data->br_stack);
}
