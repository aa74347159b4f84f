/* SPDX-License-Identifier: GPL-2.0 */
#include <linux/seq_file.h>

int memsim_set_personality(const char *name);
const char *memsim_personality(void);
int memsim_set_unplugged(bool unplugged);
unsigned int memsim_nr_counters(void);
void memsim_show_pmus(struct seq_file *file);
