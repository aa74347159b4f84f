# SPDX-License-Identifier: GPL-2.0
# The work is done in scripts/, which reads the options from the environment.

PYTHON ?= /usr/bin/python3
TARGETS := tree save kernel vm

# Hand these over as typed, with make's own expansion kept out of them.
override CMD := $(value CMD)
override APPEND := $(value APPEND)
export CMD APPEND
MAKEOVERRIDES :=

.PHONY: $(TARGETS)
$(TARGETS):
	@exec $(PYTHON) -m scripts $@
