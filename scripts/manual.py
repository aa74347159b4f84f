# SPDX-License-Identifier: GPL-2.0
"""The commands that the manual shows, for the tests that follow it."""

import re
from pathlib import Path

from .host import REPO


def pages() -> list[Path]:
    return [REPO / 'README.md', *sorted(REPO.glob('docs/*.md'))]


def commands(page: Path, program: str) -> list[str]:
    """A page's indented lines that run the program, without a prompt or sudo."""
    return re.findall(rf'(?m)^    (?:# |sudo )?({program} .*)',
                      re.sub(r'\\\n +', '', page.read_text()))
