# SPDX-License-Identifier: GPL-2.0
# "make help" lists the targets.  The work is done in scripts/, which reads
# the options from the environment.

TARGETS := help demo test vm series apply deb bench stress kernel kunit \
	   commits tree save
PYTHON := $(firstword $(wildcard /usr/bin/python3) $(shell command -v python3))

# Hand these over as typed, with make's own expansion kept out of them.
override CMD := $(value CMD)
override APPEND := $(value APPEND)
export CMD APPEND
MAKEOVERRIDES :=

.NOTPARALLEL:
.PHONY: $(TARGETS)
$(TARGETS):
	$(if $(PYTHON),,$(error Python 3.10 or later is needed: install python3))
	@exec $(PYTHON) -m scripts $@
