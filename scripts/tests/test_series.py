# SPDX-License-Identifier: GPL-2.0
"""The series tool, on a tiny tree and with the real git."""

import contextlib
import io
import random
import re
import shutil
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from scripts import export, patches, posting_tests
from scripts.host import Error
from scripts.series import Series, git, make_base

CORE = ''.join(f'line {i}\n' for i in range(1, 41))
BASE = {'core.c': CORE, 'other.c': 'other\n', 'mm/damon/vaddr.c': '',
        'drivers/Kconfig': '', 'drivers/Makefile': '',
        'Makefile': 'VERSION = 7\nPATCHLEVEL = 3\nSUBLEVEL = 0\n'}
RING = 'a\nb\nc\nd\ne\nlater\nf\ng\nh\ni\nj\n'
ONE, TWO = 'patches/9-ring/01-first.patch', 'patches/10-more/01-second.patch'
# Both patches have wrong line numbers and counts, as hand-written ones do.
FIRST = '''Subject: add the ring

Why.

Assisted-by: LLM
---
Adds: ring.c
diff --git a/core.c b/core.c
--- a/core.c
+++ b/core.c
@@ -3,1 +3,1 @@
 stale context
 line 19
 line 20
+hook
 line 21
 line 22
'''
SECOND = '''Subject: extend the ring

Why not.

Assisted-by: LLM
---
diff --git a/ring.c b/ring.c
--- a/ring.c
+++ b/ring.c
@@ -8,0 +9 @@
+later
'''


def put(root, files):
    patches.write(root, {p: patches.File(text.encode()) for p, text in files.items()})


def snapshot(root):
    return {str(p.relative_to(root)): (p.read_bytes(), p.stat().st_mtime_ns)
            for p in root.rglob('*') if p.is_file() and '.git' not in p.parts}


def changed(before, root):
    after = snapshot(root)
    return sorted(p for p in before | after if before.get(p) != after.get(p))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


class Fixture(unittest.TestCase):
    def setUp(self):
        work = tempfile.TemporaryDirectory()
        self.addCleanup(work.cleanup)
        self.work = Path(work.name)
        self.repo, self.tree = self.work / 'repo', self.work / 'tree'
        put(self.tree, BASE)
        make_base(self.tree, 'base')
        put(self.repo, {ONE: FIRST, TWO: SECOND, 'ring.c': RING, 'sim/Kconfig': 'config SIM\n'})
        self.series = Series(self.repo, self.tree, ('sim', 'drivers/sim'))
        self.series.sync()

    def commit(self, *args):
        git(self.tree, 'add', '--all')
        git(self.tree, 'commit', *args)

    def names(self):
        return [patch.name for patch in patches.load(self.repo)]


class Sync(Fixture):
    def test_stale_patch_applies(self):
        self.assertIn('line 20\nhook\nline 21\n', (self.tree / 'core.c').read_text())

    def test_later_patch_extends_added_file(self):
        self.assertEqual(git(self.tree, 'show', 'HEAD^:ring.c'), RING.replace('later\n', ''))
        self.assertEqual((self.tree / 'ring.c').read_text(), RING)

    def test_only_changed_files_are_written(self):
        before = snapshot(self.tree)
        edit(self.repo / 'ring.c', 'a\n', 'A\n')
        self.series.sync()
        self.assertEqual(changed(before, self.tree), ['ring.c'])

    def test_missing_series_gives_the_base(self):
        shutil.rmtree(self.repo / 'patches')
        self.series.sync()
        self.assertEqual((self.tree / 'core.c').read_text(), CORE)
        self.assertFalse((self.tree / 'ring.c').exists())

    def test_first_patches_only_and_back(self):
        with self.assertRaises(KeyError), self.series.first(1):
            self.assertNotIn('later', (self.series.sync().tree / 'ring.c').read_text())
            raise KeyError
        self.assertEqual((self.tree / 'ring.c').read_text(), RING)

    def test_executable_bit(self):
        (self.repo / 'ring.c').chmod(0o755)
        self.series.sync()
        self.assertTrue((self.tree / 'ring.c').stat().st_mode & 0o100)

    def test_unrelated_edit_is_carried(self):
        put(self.tree, {'other.c': 'mine\n'})
        edit(self.repo / 'ring.c', 'a\n', 'A\n')
        self.series.sync()
        self.assertEqual((self.tree / 'other.c').read_text(), 'mine\n')

    def test_unsaved_work_is_never_overwritten(self):
        edit(self.tree / 'ring.c', 'j\n', 'mine\n')
        edit(self.repo / 'ring.c', 'a\n', 'A\n')
        before = snapshot(self.tree)
        self.assertRaisesRegex(Error, 'unsaved edits', self.series.sync)
        self.commit('-m', 'mine')
        self.assertRaisesRegex(Error, 'unsaved commits', self.series.sync)
        self.assertEqual(changed(before, self.tree), [])

    def test_bad_input_is_named(self):
        for path, old, new, message in (
                (ONE, ' line 20', ' nowhere', 'first.patch does not apply'),
                (ONE, '\n---\n', '\n', 'first.patch: expected'),
                (ONE, 'Adds: ring.c', 'Adds: gone.c', 'does not exist'),
                (ONE, 'Adds: ring.c', 'Adds: ../x', 'outside the tree'),
                (TWO, 'diff --git', 'diff', 'second.patch: after'),
                (TWO, '+later', '+later\n@@ -1 +1 @@\n+later', 'two hunks claim line 6'),
                ('ring.c', 'later', 'sooner', 'ring.c no longer holds.*second.patch.*\nlater')):
            with self.subTest(message):
                good = (self.repo / path).read_text()
                edit(self.repo / path, old, new)
                self.assertRaisesRegex(Error, message, self.series.sync)
                put(self.repo, {path: good})


class Save(Fixture):
    def test_unchanged_work_changes_nothing(self):
        before = snapshot(self.repo)
        self.series.save()
        self.commit('--amend', '--no-edit', '--date=2001-01-01T00:00')
        self.series.save()
        self.assertEqual(changed(before, self.repo), [])

    def test_fixup_changes_its_own_patch_only(self):
        edit(self.tree / 'core.c', 'hook', 'better hook')
        self.commit('--fixup', 'HEAD^')
        repo, tree = snapshot(self.repo), snapshot(self.tree)
        self.series.save()
        self.assertEqual(changed(repo, self.repo), [ONE])
        self.assertIn('+better hook\n', (self.repo / ONE).read_text())
        self.assertEqual(changed(tree, self.tree), [])

    def test_fixup_of_added_file_changes_the_real_file_only(self):
        edit(self.tree / 'ring.c', 'a\n', 'a\nmore\n')
        self.commit('--fixup', 'HEAD^')
        before = snapshot(self.repo)
        self.series.save()
        self.assertEqual(changed(before, self.repo), ['ring.c'])

    def test_new_commit_round_trips(self):
        put(self.tree, {'new/file.c': 'new\n', 'other.c': 'no newline'})
        self.commit('-m', 'mm/damon: do more\n\nBecause.')
        wanted = self.series.resolve('HEAD^{tree}')
        self.series.save()
        self.assertEqual(self.names()[-1], '10-more/02-do-more.patch')
        self.assertEqual((self.repo / 'new/file.c').read_text(), 'new\n')
        self.series.sync()
        self.assertEqual(self.series.resolve('HEAD^{tree}'), wanted)

    def test_dropped_commit_is_removed(self):
        git(self.tree, 'reset', '--hard', 'HEAD^')
        self.series.save()
        self.assertFalse((self.repo / TWO).exists())
        self.assertNotIn('later', (self.repo / 'ring.c').read_text())

    def test_driver_is_saved_outside_the_series(self):
        edit(self.tree / 'drivers/sim/Kconfig', 'SIM', 'SIM2')
        self.commit('--fixup', 'HEAD~2')
        self.assertEqual(self.series.save(), ['sim/Kconfig'])

    def test_changes_on_both_sides_are_merged(self):
        edit(self.tree / 'ring.c', 'j\n', 'mine\n')
        self.commit('--fixup', 'HEAD^')
        edit(self.repo / 'ring.c', 'a\n', 'theirs\n')
        self.series.save()
        for root in self.repo, self.tree:
            self.assertRegex((root / 'ring.c').read_text(), '(?s)theirs.*mine')

    def test_conflict_saves_nothing(self):
        edit(self.tree / 'ring.c', 'j\n', 'mine\n')
        edit(self.tree / 'core.c', 'hook', 'better hook')
        self.commit('--fixup', 'HEAD^')
        edit(self.repo / 'ring.c', 'j\n', 'theirs\n')
        before = snapshot(self.repo)
        self.assertRaisesRegex(Error, 'ring.c has changed both', self.series.save)
        self.assertEqual(changed(before, self.repo), [])
        self.assertIn('mine', (self.tree / 'ring.c').read_text())

    def test_uncommitted_edit_is_refused(self):
        put(self.tree, {'other.c': 'mine\n'})
        self.assertRaisesRegex(Error, 'other.c', self.series.save)

    def test_repository_file_is_not_taken_over(self):
        put(self.repo, {'README': 'the project\n'})
        put(self.tree, {'README': 'the kernel\n'})
        self.commit('-m', 'add a README')
        self.assertRaisesRegex(Error, 'README', self.series.save)
        self.assertEqual((self.repo / 'README').read_text(), 'the project\n')


class Names(Fixture):
    def insert(self, message):
        """Put a commit between the two."""
        second = self.series.resolve('HEAD')
        git(self.tree, 'reset', '--hard', 'HEAD^')
        self.commit('--allow-empty', '-m', message)
        git(self.tree, 'cherry-pick', second)
        return self.series.save()

    def test_new_commit_joins_the_posting_before_it(self):
        self.assertEqual(self.insert('mm: in between'), ['patches/9-ring/02-in-between.patch'])

    def test_numbers_move_only_to_make_room(self):
        (self.repo / TWO).rename(self.repo / 'patches/9-ring/02-second.patch')
        self.insert('new')
        self.assertEqual(self.names(), ['9-ring/01-first.patch', '9-ring/02-new.patch',
                                        '9-ring/03-second.patch'])

    def test_reworded_commit_keeps_its_name(self):
        self.commit('--amend', '-m', 'other words')
        self.assertEqual(self.series.save(), [TWO])

    def test_name_can_be_given(self):
        self.assertEqual(self.insert('new\n\nPatch-file: 9-side/05-x'),
                         ['patches/9-side/05-x.patch'])
        self.assertNotIn('Patch-file', git(self.tree, 'log'))
        self.assertRaisesRegex(Error, 'sorts after', self.insert, 'a\n\nPatch-file: 1-a/01-a')


class RealFiles(Fixture):
    def extend(self, text):
        put(self.tree, {'ring.c': text})
        self.commit('-m', 'third')
        self.series.save()

    def before(self):
        """ring.c ahead of the last patch, and the warnings."""
        with contextlib.redirect_stderr(io.StringIO()) as warnings:
            self.series.sync()
        return git(self.tree, 'show', 'HEAD^:ring.c'), warnings.getvalue()

    def test_every_other_line_can_be_edited_in_place(self):
        self.extend(RING.replace('b\n', 'b\nhook\n'))
        self.assertNotIn('\n ', patches.load(self.repo)[-1].diffs['ring.c'])
        put(self.repo, {'ring.c': 'new\n' * 50 + 'B\nhook\nC\nlater\nF\n'})
        self.assertEqual(self.before(), ('new\n' * 50 + 'B\nC\nlater\nF\n', ''))

    def test_repeated_text_is_found_after_a_shift(self):
        self.extend(RING.replace('i\n', 'i\nb\n'))
        edit(self.repo / 'ring.c', 'a\n', 'a\n' * 10)  # the other b is now on its line
        self.assertEqual(self.before(), ('a\n' * 9 + RING, ''))

    def test_new_twin_is_told_by_its_line_and_reported(self):
        self.extend(RING + 'hook\n')
        edit(self.repo / 'ring.c', 'a\n', 'hook\na\n')
        text, warning = self.before()
        self.assertEqual(text, 'hook\n' + RING)
        self.assertRegex(warning, 'third.patch.*line 13.*"2 of 2"')

    def test_removal_is_found_after_a_shift(self):
        self.extend(RING.replace('h\n', ''))
        edit(self.repo / 'ring.c', 'a\n', 'a\n' * 4)
        self.assertEqual(self.before(), ('a\n' * 3 + RING, ''))

    def test_random_edits_round_trip(self):
        rng = random.Random(1)
        texts = [''.join(rng.choices(['a\n', 'b\n', '\n', '-- c\n'], k=rng.randrange(12)))
                 + rng.choice(['', 'end']) for _ in range(20)]
        for i, text in enumerate(texts):
            put(self.tree, {'ring.c': text})
            self.commit('--allow-empty', '-m', f'step {i}')
        self.series.save()
        self.assertEqual([git(self.tree, 'show', f'HEAD~{19 - i}:ring.c') for i in range(20)],
                         texts)


class Structure(Fixture):
    def failures(self, files):
        put(self.tree, files)
        self.commit('-m', ' '.join(files))
        self.series.save()
        with contextlib.redirect_stdout(io.StringIO()):
            return ' '.join(case.name for case in posting_tests.structure(self.series)
                            if case.status == 'failed')

    def test_limits(self):
        put(self.repo, {'patches/9-ring/cover.txt': '', 'patches/10-more/cover.txt': ''})
        self.assertEqual(self.failures({
            'mm/damon/vaddr.c': 'perf_start\nwork\n', 'big.c': 'x\n' * 1997,
            'mm/tests/a': 'x\n', 'tools/testing/a': 'x\n', 'Documentation/a': 'x\n'}), '')
        self.assertRegex(self.failures({'more.c': 'x\n'}), '^structure/lines that 10-more adds')
        self.assertIn('on the backend', self.failures({'mm/damon/vaddr.c': 'perf_start\nrest\n'}))
        self.assertIn('our own files', self.failures({'more.c': 'y\n' * 300}))
        put(self.repo, {f'patches/9-ring/{i}-x.patch': f'Subject: {i}\n---\n' for i in range(15)})
        self.series.sync()
        self.assertIn('patches in 9-ring', self.failures({'last.c': ''}))


class Export(Fixture):
    SENDER = 'Zoë Example <zoe@example.org>'

    def setUp(self):
        super().setUp()
        self.own = self.work / 'own'
        put(self.own, BASE)
        for patch in (mock.patch.object(export, 'REPO', self.repo),
                      mock.patch.object(export, 'author', lambda: self.SENDER)):
            patch.start()
            self.addCleanup(patch.stop)

    def track(self):
        make_base(self.own, 'base')
        git(self.own, 'config', 'user.name', 'x')
        git(self.own, 'config', 'user.email', 'x@example.org')

    def test_mails(self):
        put(self.repo, {'patches/cover.txt': 'Subject: the title\n\nThe blurb.\n'})
        out = self.work / 'out'
        mails = export.write(self.repo, self.series.read, out, self.SENDER)
        text = ''.join(mail.read_text() for mail in mails)
        self.assertEqual(len(mails), 2)
        self.assertNotIn('drivers/', text)
        self.assertNotIn('Signed-off-by', text)
        self.assertRegex((out / '0000-cover-letter.patch').read_text(),
                         r'(?s)zoe@example.org.*\[PATCH 0/2\] the title\n.*The blurb')
        self.assertNotRegex((out / '0000-cover-letter.patch').read_text(), 'Date:.* 2001')
        mails = export.write(self.repo, self.series.read, out, self.SENDER, signoff=True)
        self.assertIn(f'Assisted-by: LLM\nSigned-off-by: {self.SENDER}\n', mails[1].read_text())

    def test_postings_are_numbered_by_themselves(self):
        put(self.repo, {f'patches/{name}/cover.txt': f'Subject: on {name}\n\nText.\n'
                        for name in ('9-ring', '10-more')})
        out = self.work / 'postings'
        put(out, {'1-old/0001-old.patch': ''})
        export.write(self.repo, self.series.read, self.work / 'all', self.SENDER, postings=out)
        self.assertEqual([re.findall('Subject: (.*)', mail.read_text())
                          for mail in sorted(out.glob('*/*'))],
                         [['[PATCH 0/1] on 10-more'], ['[PATCH 1/1] extend the ring'],
                          ['[PATCH 0/1] on 9-ring'], ['[PATCH 1/1] add the ring']])

    def test_apply_to_plain_tree_once(self):
        export.apply(self.own)
        self.assertEqual((self.own / 'ring.c').read_text(), RING)
        before = snapshot(self.own)
        self.assertRaisesRegex(Error, 'is unchanged', export.apply, self.own)
        self.assertEqual(changed(before, self.own), [])

    def test_apply_to_git_tree_makes_commits(self):
        self.track()
        export.apply(self.own)
        self.assertEqual(git(self.own, 'log', '--format=%s', 'base..'),
                         'extend the ring\nadd the ring\n')

    def test_apply_leaves_dirty_git_tree_alone(self):
        self.track()
        put(self.own, {'other.c': 'mine\n'})
        self.assertRaisesRegex(Error, 'uncommitted', export.apply, self.own)
        self.assertFalse((self.own / 'ring.c').exists())
