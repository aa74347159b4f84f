// SPDX-License-Identifier: GPL-2.0
/* Which PMUs are registered. */

#include "models.h"
#include "personality.h"

#define MAX_PMUS	2

static const struct personality {
	const char *name;
	const struct memsim_model *models[MAX_PMUS];
} personalities[] = {
	{ "default", { &memsim_plain } },
	{ "ibs", { &memsim_ibs } },
	{ "pebs", { &memsim_pebs } },
	{ "pebs_vm", { &memsim_pebs_vm } },
	{ "hybrid", { &memsim_pebs_core, &memsim_pebs_atom } },
	{ "power", { &memsim_power } },
	{ "counting", { &memsim_counting } },
	{ "aux", { &memsim_aux } },
};

static DEFINE_MUTEX(lock);
static const struct personality *chosen = personalities;
static struct memsim_pmu pmus[MAX_PMUS];
static unsigned int nr_registered;

static void memsim_unplug(void)
{
	lockdep_assert_held(&lock);
	while (nr_registered)
		WARN_ON(perf_pmu_unregister(&pmus[--nr_registered].pmu));
}

static int memsim_plug(void)
{
	lockdep_assert_held(&lock);
	while (nr_registered < MAX_PMUS && chosen->models[nr_registered]) {
		const struct memsim_model *model = chosen->models[nr_registered];
		struct memsim_pmu *pmu = &pmus[nr_registered];
		int err;

		memsim_init_pmu(pmu, model);
		err = perf_pmu_register(&pmu->pmu, model->name, model->type);
		if (err) {
			memsim_unplug();
			return err;
		}
		nr_registered++;
	}
	return 0;
}

int memsim_set_personality(const char *name)
{
	guard(mutex)(&lock);
	for (int i = 0; i < ARRAY_SIZE(personalities); i++) {
		if (strcmp(name, personalities[i].name))
			continue;
		if (chosen != &personalities[i])
			memsim_unplug();
		chosen = &personalities[i];
		return memsim_plug();
	}
	return -EINVAL;
}

const char *memsim_personality(void)
{
	guard(mutex)(&lock);
	return chosen->name;
}

int memsim_set_unplugged(bool unplugged)
{
	guard(mutex)(&lock);
	if (!unplugged)
		return memsim_plug();
	memsim_unplug();
	return 0;
}

unsigned int memsim_nr_counters(void)
{
	guard(mutex)(&lock);
	return chosen->models[0]->nr_counters;
}

void memsim_show_pmus(struct seq_file *file)
{
	guard(mutex)(&lock);
	for (int i = 0; i < nr_registered; i++)
		seq_printf(file, "%s\n", pmus[i].model->name);
}
