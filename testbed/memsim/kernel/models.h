/* SPDX-License-Identifier: GPL-2.0 */
#include "counter.h"

extern bool memsim_page0;
extern const struct memsim_model memsim_plain, memsim_ibs, memsim_pebs, memsim_pebs_vm,
	memsim_pebs_core, memsim_pebs_atom, memsim_power, memsim_counting, memsim_aux;
