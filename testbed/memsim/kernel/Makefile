# SPDX-License-Identifier: GPL-2.0
obj-$(CONFIG_MEMSIM_PMU) += memsim.o
memsim-y := device.o counter.o interrupt.o models.o personality.o exact.o guest.o log.o main.o
memsim-y += stale-int3.o
memsim-$(CONFIG_SECURITY) += lsm.o
