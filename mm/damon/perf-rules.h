/* SPDX-License-Identifier: GPL-2.0 */
/*
 * DAMON Perf Samples: What Can Be Sampled, and What a Sample Says
 */

#ifndef _DAMON_PERF_RULES_H
#define _DAMON_PERF_RULES_H

#include <linux/damon.h>
#include <linux/perf_event.h>
#include <linux/uaccess.h>

static inline u64 damon_perf_rate(const struct damon_perf_event_attr *attr)
{
	return attr->freq ? attr->sample_freq : attr->sample_period;
}

__printf(3, 4)
int damon_perf_fail(struct damon_perf_event *event, int err, const char *fmt, ...);
const char *damon_perf_advice(const struct damon_perf_event_attr *attr, int err);
int damon_perf_refuse(struct damon_perf_event *event, int err);
int damon_perf_check_event(struct damon_ctx *ctx, struct damon_perf_event *event);
int damon_perf_check_limit(struct damon_perf_event *event);
int damon_perf_check_pmu(struct perf_event *counter, char *name, size_t size);
bool damon_perf_gives_address(const struct damon_perf_event_attr *attr);
bool damon_perf_is_steady(const struct damon_perf_event_attr *attr,
			  const char *pmu_name);
void damon_perf_build_attr(const struct damon_perf_event_attr *attr,
			   bool physical, struct perf_event_attr *out);

/**
 * struct damon_perf_sample - One address of a perf sample, decoded.
 * @counter:	The counter that overflowed.
 * @regs:	The registers that came with the sample.
 * @virt:	The untagged virtual address, or zero if there is none.
 * @phys:	The physical address, which may be zero.
 * @has_phys:	The PMU gave @phys.
 * @period:	The number of events that the sample stands for.
 * @kind:	Load, store or unknown.
 */
struct damon_perf_sample {
	struct perf_event *counter;
	struct pt_regs *regs;
	unsigned long virt;
	u64 phys;
	bool has_phys;
	u32 period;
	enum damon_access_kind kind;
};

static inline unsigned long damon_perf_decode_virt(u64 addr)
{
	unsigned long untagged;

	/*
	 * PEBS says 0 for no address and POWER ~0.  A guest's addresses mean
	 * nothing in the host's page tables.
	 */
	if (!addr || addr == U64_MAX || perf_guest_state())
		return 0;
	untagged = untagged_addr((unsigned long)addr);
	return untagged < TASK_SIZE_MAX ? untagged : addr;
}

static inline u32 damon_perf_decode_period(struct perf_event *counter,
					   const struct perf_sample_data *data)
{
	/* After perf_event_period(), a software event still says the old one. */
	bool fixed_sw = is_software_event(counter) && !counter->attr.freq;

	return clamp(fixed_sw ? counter->hw.sample_period : data->period, 1, U32_MAX);
}

/* A field of @data that is not flagged is stack garbage. */
static inline void damon_perf_decode_data(struct damon_perf_sample *sample,
					  const struct perf_sample_data *data)
{
	if (data->sample_flags & PERF_SAMPLE_ADDR)
		sample->virt = damon_perf_decode_virt(data->addr);

	/*
	 * Software events share @data, and another user's perf_prepare_sample()
	 * flags a failed translation as page 0.
	 */
	if (data->sample_flags & PERF_SAMPLE_PHYS_ADDR &&
	    !is_software_event(sample->counter)) {
		sample->phys = data->phys_addr;
		sample->has_phys = true;
	}

	if (data->sample_flags & PERF_SAMPLE_DATA_SRC) {
		if (data->data_src.mem_op & PERF_MEM_OP_STORE)
			sample->kind = DAMON_ACCESS_STORE;
		else if (data->data_src.mem_op & PERF_MEM_OP_LOAD)
			sample->kind = DAMON_ACCESS_LOAD;
	}
}

static inline void damon_perf_decode_code(struct damon_perf_sample *sample,
					  const struct perf_sample_data *data)
{
	sample->virt = damon_perf_decode_virt(data->sample_flags & PERF_SAMPLE_IP ?
			data->ip : perf_instruction_pointer(sample->counter, sample->regs));
}

int damon_perf_translate(unsigned long virt, u64 *phys);
unsigned int damon_perf_page_shift(const struct damon_perf_sample *sample);

#endif /* _DAMON_PERF_RULES_H */
