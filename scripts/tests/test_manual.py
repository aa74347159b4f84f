# SPDX-License-Identifier: GPL-2.0
"""The manual names only targets, suites and pages that exist."""

import re
import shlex
import unittest
from urllib.parse import urlsplit

from scripts import manual, suites
from scripts.host import REPO

SUITES = {'test': suites.usual, 'stress': lambda _: suites.long(),
          'commits': lambda _: suites.commits()}


def anchors(page):
    return {re.sub(r'[^\w -]', '', title).lower().replace(' ', '-')
            for title in re.findall(r'(?m)^#+ (.*)', page.read_text())}


class Manual(unittest.TestCase):
    def test_make_commands_exist(self):
        targets = re.search(r'TARGETS := (.*\\\n.*)', (REPO / 'Makefile').read_text())[1].split()
        seen = set()
        for page in manual.pages():
            quoted = re.findall(r'(?<!kernel\'s )`(make [^`]+)`', page.read_text())
            for command in manual.commands(page, 'make') + quoted:
                with self.subTest(page=page.name, command=command):
                    words = shlex.split(command, comments=True)[1:]
                    options = dict(word.split('=', 1) for word in words if '=' in word)
                    seen |= {word for word in words if '=' not in word}
                    self.assertLessEqual({w for w in words if '=' not in w}, {*targets})
                    if 'SUITE' in options:
                        suites.choose(SUITES[words[0]](options.get('ARCH', 'x86_64')),
                                      options['SUITE'])
        self.assertLessEqual({'demo', 'test', 'stress', 'bench'}, seen)

    def test_links_lead_somewhere(self):
        links = [(page, urlsplit(link)) for page in manual.pages()
                 for link in re.findall(r'\]\(([^)]+)\)', page.read_text())]
        self.assertGreater(len(links), 20)
        for page, link in links:
            with self.subTest(page=page.name, link=link.geturl()):
                target = page.parent / link.path if link.path else page
                self.assertTrue(target.exists())
                if link.fragment:
                    self.assertIn(link.fragment, anchors(target))
