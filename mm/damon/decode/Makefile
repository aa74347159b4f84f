# SPDX-License-Identifier: GPL-2.0

obj-y			+= execute.o locate.o
obj-$(CONFIG_X86_64)	+= x86.o x86-fields.o x86-vector.o
obj-$(CONFIG_ARM64)	+= arm64.o
