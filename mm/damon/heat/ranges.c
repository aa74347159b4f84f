// SPDX-License-Identifier: GPL-2.0
/* Which pages can have heat: those that are monitored and, in a process, mapped. */

#include <kunit/static_stub.h>
#include <linux/mm.h>
#include <linux/pid.h>
#include <linux/sched/mm.h>
#include <linux/sched/task.h>

#include "internal.h"

/* The wait between two readings of the mappings, for each of them. */
#define HEAT_MAP_WAIT_US	100

/* The range that holds @page, or else the next, or NULL. */
const struct heat_range *heat_range_from(const struct heat_ranges *set, u64 page)
{
	const struct heat_range *r = set->range;

	for (unsigned int nr = set->nr; nr > 1; nr -= nr / 2) {
		if (r[nr / 2 - 1].end <= page)
			r += nr / 2;
	}
	return set->nr && page < r->end ? r : NULL;
}

static u64 heat_pages_below(const struct heat_ranges *set, u64 page)
{
	const struct heat_range *r = heat_range_from(set, page);

	if (!set->nr)
		return 0;
	r = r ?: &set->range[set->nr - 1];
	return r->before + clamp(page, r->start, r->end) - r->start;
}

u64 heat_pages_in(const struct heat_ranges *set, u64 start, u64 end)
{
	return heat_pages_below(set, end) - heat_pages_below(set, start);
}

void heat_ranges_free(struct damon_heat_target *ht, struct heat_ranges *set)
{
	heat_free(ht, set->range, set->size * sizeof(*set->range));
}

static int heat_append(struct damon_heat_target *ht, struct heat_ranges *set, u64 start, u64 end)
{
	struct heat_range *r = set->range;

	if (start >= end)
		return 0;
	if (set->nr && r[set->nr - 1].end >= start) {
		r[set->nr - 1].end = max(r[set->nr - 1].end, end);
		return 0;
	}
	if (set->nr == set->size)
		r = heat_grow(ht, r, &set->size, sizeof(*r));
	if (!r)
		return -ENOMEM;
	set->range = r;
	r += set->nr;
	*r = (struct heat_range){ start, end };
	if (set->nr++)
		r->before = r[-1].before + r[-1].end - r[-1].start;
	return 0;
}

/* Do the regions cover just the pages that are known to be monitored? */
static bool heat_same_regions(struct damon_heat_target *ht)
{
	const struct heat_range *range = ht->monitored.range, *end = range + ht->monitored.nr;
	u64 at = range < end ? range->start : 0;
	struct damon_region *r;

	damon_for_each_region(r, ht->target) {
		if (range == end || r->ar.start >> ht->shift != at)
			return false;
		at = r->ar.end >> ht->shift;
		if (at == range->end && ++range < end)
			at = range->start;
	}
	return range == end;
}

static int heat_read_regions(struct damon_heat_target *ht)
{
	struct damon_region *r;

	ht->monitored.nr = 0;
	ht->nr_spans = 0;
	damon_for_each_region(r, ht->target) {
		if (heat_append(ht, &ht->monitored, r->ar.start >> ht->shift,
				r->ar.end >> ht->shift))
			return -ENOMEM;
	}
	return 0;
}

/* Appends the monitored ones of these pages to @live. */
static int heat_append_live(struct damon_heat_target *ht, struct heat_ranges *live, u64 start,
			    u64 end)
{
	const struct heat_range *r = heat_range_from(&ht->monitored, start);

	for (; r && r < ht->monitored.range + ht->monitored.nr && r->start < end; r++) {
		if (heat_append(ht, live, max(start, r->start), min(end, r->end)))
			return -ENOMEM;
	}
	return 0;
}

/* Returns -EBUSY if the mappings are being changed: kdamond has rings to drain. */
int heat_read_mappings(struct damon_ctx *ctx, struct damon_heat_target *ht,
		       struct heat_ranges *live)
{
	struct task_struct *task = NULL;
	struct vm_area_struct *vma;
	struct mm_struct *mm = NULL;
	int err = -EBUSY;

	KUNIT_STATIC_STUB_REDIRECT(heat_read_mappings, ctx, ht, live);
	if (damon_target_has_pid(ctx))
		task = get_pid_task(ht->target->pid, PIDTYPE_PID);
	if (task) {
		mm = get_task_mm(task);
		put_task_struct(task);
	}
	ht->resident = (u64)(mm ? get_mm_rss(mm) : totalram_pages()) << PAGE_SHIFT;
	if (!mm)
		return heat_append_live(ht, live, 0, U64_MAX);

	if (mmap_read_trylock(mm)) {
		VMA_ITERATOR(vmi, mm, 0);

		err = 0;
		for_each_vma(vmi, vma) {
			err = err ?: heat_append_live(ht, live, vma->vm_start >> ht->shift,
						      ((vma->vm_end - 1) >> ht->shift) + 1);
		}
		ht->map_wait_us = (s64)mm->map_count * HEAT_MAP_WAIT_US;
		mmap_read_unlock(mm);
	}
	mmput(mm);
	return err;
}

/* Takes the samples of @n off all that is above it, so that no neighbour inherits them. */
static void heat_disown(struct damon_heat_target *ht, struct heat_node *n)
{
	u64 lost = BIT_ULL(32);

	for (; n->parent && lost; n = n->parent) {
		struct heat_node *halves = n->parent->halves;
		u64 total = halves[0].count + halves[1].count, gone = n->count * lost >> 32;

		/* A half that was alone kept no count. */
		if (total)
			lost = div64_u64(gone << 32, total);
		else if (n->parent->pages > n->pages)
			lost = 0;
		n->count -= gone;
		halves[0].trial = 0;
		halves[1].trial = 0;
	}
	for (int i = 0; i <= HEAT_WINDOW; i++)
		ht->clock.ticks[i].events -= mul_u64_u64_shr(ht->clock.ticks[i].events, lost, 32);
	ht->clock.rate -= mul_u64_u64_shr(ht->clock.rate, lost, 32);
}

/* Makes the root the lower half of a new one, until it reaches @end. */
static int heat_raise_root(struct damon_heat_target *ht, u64 end)
{
	struct heat_node *root = &ht->root;

	while (heat_end(root) < end && root->order < 63) {
		struct heat_node old = *root, *low;

		root->order++;
		if (!old.halves && !old.block)
			continue;
		if (!heat_tree_branch(ht, root, false)) {
			*root = old;
			return -ENOMEM;
		}
		low = root->halves;
		*low = old;
		low->parent = root;
		low->count = old.halves ? old.halves[0].count + old.halves[1].count :
					  old.block->total * HEAT_ONE;
		for (int i = 0; i < 2 && old.halves; i++)
			old.halves[i].parent = low;
		root->block = NULL;
	}
	return 0;
}

/* Brings the tree into line with the live pages, which were @old. */
static void heat_clip(struct damon_heat_target *ht, const struct heat_ranges *old)
{
	const struct heat_ranges *live = &ht->live;
	unsigned int same = 0, nr = min(old->nr, live->nr);
	struct heat_node *n = &ht->root;
	u64 from = 0;

	while (same < nr && !memcmp(&old->range[same], &live->range[same], sizeof(*live->range)))
		from = live->range[same++].end;
	if (same == old->nr && same == live->nr)
		return;
	ht->changed = true;
	ht->strayed = true;
	while (n) {
		u64 pages = heat_pages_in(live, n->start, heat_end(n));
		bool whole = pages == BIT_ULL(n->order), was_whole = n->pages == BIT_ULL(n->order);

		if (!pages && n->seen_at) {
			heat_disown(ht, n);
			heat_tree_prune(ht, n);
			n->seen_at = 0;
		} else if (!whole && n->block && !heat_block_split(ht, n)) {
			heat_tree_prune(ht, n);
		}
		n->pages = pages;
		n = heat_next(n, heat_end(n) > from && !(whole && was_whole));
	}
}

/* Catches up with the regions and the mappings, as far as either may have changed. */
int heat_sync(struct damon_ctx *ctx, struct damon_heat_target *ht)
{
	struct heat_ranges live = {};
	bool moved = !ht->synced && !heat_same_regions(ht);
	int err = moved ? heat_read_regions(ht) : 0;

	ht->synced = !err;
	if (err || !(moved || (ht->remap && ht->map_wait_us <= 0)))
		return err;
	err = heat_read_mappings(ctx, ht, &live);
	ht->remap = err;
	if (err == -EBUSY && moved)
		err = heat_append_live(ht, &live, 0, U64_MAX);
	if (!err && live.nr)
		err = heat_raise_root(ht, live.range[live.nr - 1].end);
	if (!err) {
		swap(ht->live, live);
		heat_clip(ht, &live);
	}
	heat_ranges_free(ht, &live);
	if (!err || !moved)
		return 0;
	ht->monitored.nr = 0;
	ht->synced = false;
	return err;
}
