"""The manual's C runs, its sessions give what they show, and its names and links lead somewhere."""

import os
import re
import shutil
import tempfile
import unittest
from pathlib import Path

from support.manual import PAGES, blocks
from support.tool import BUILD, ROOT, covey, run

SURROUNDINGS = ROOT / "tests/install/manual"
HEADERS = "".join(path.read_text() for path in (ROOT / "include").glob("*.h"))

# Pages whose sessions need only this machine, and the file that each has its reader save.
SESSIONS = {"README.md": "sum.c", "docs/getting-started.md": "mean.c", "docs/tool.md": None}


def sources(*patterns):
    return "".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))


class Code(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory(prefix="covey-manual-")
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)
        run("cmake", "--install", BUILD, "--prefix", cls.folder).check_returncode()
        (pc,) = cls.folder.glob("**/covey.pc")
        cls.env = {"PATH": f"{cls.folder}/bin:{os.environ['PATH']}", "PKG_CONFIG_PATH": pc.parent}
        calls = re.findall(r"COVEY_API covey_status (\w+)\(", HEADERS)
        lines = (f'#define {name}(...) checked({name}(__VA_ARGS__), "{name}")\n' for name in calls)
        (cls.folder / "checked.h").write_text("".join(lines))
        shutil.copy(SURROUNDINGS / "prelude.h.in", cls.folder / "prelude.h")

    def shell(self, line):
        done = run("sh", "-c", line, cwd=self.folder, env=self.env)
        self.assertEqual(done.returncode, 0, f"{line}\n{done.stdout}{done.stderr}")
        return done.stdout

    def compile_and_run(self, source):
        (self.folder / "main.c").write_text(source)
        flags = f"-Wall -Werror -I'{ROOT}/examples' $(pkg-config --cflags --libs covey)"
        self.shell(f"cc main.c -o main {flags} && covey run -n 4 ./main")

    def run_in_surroundings(self, page, fragments):
        path = SURROUNDINGS / f"{page.stem}.c.in"
        self.assertTrue(path.exists(), f"make its C a whole program, or write {path}")
        self.assertEqual(path.read_text().count('#include "block_'), len(fragments))
        for number, fragment in enumerate(fragments, 1):
            (self.folder / f"block_{number}.h").write_text(re.sub(r".*<<<.*", "", fragment))
        self.compile_and_run('#include "prelude.h"\n' + path.read_text())

    def test_every_block_of_c_runs(self):
        for page in PAGES:
            with self.subTest(page.name):
                found = blocks(page, "c")
                for program in (block for block in found if "int main(" in block):
                    self.compile_and_run(program)
                if fragments := [block for block in found if "int main(" not in block]:
                    self.run_in_surroundings(page, fragments)

    def test_sessions_give_what_they_show(self):
        for name, saved in SESSIONS.items():
            if saved:
                (self.folder / saved).write_text(blocks(ROOT / name, "c")[0])
            steps = re.split(r"^\$ ", "".join(blocks(ROOT / name, "console")), flags=re.MULTILINE)
            self.assertGreater(len(steps), 1)
            for command, *shown in map(str.splitlines, steps[1:]):
                self.assertCountEqual(self.shell(command).splitlines(), shown)


class Words(unittest.TestCase):
    def test_links_lead_to_files_and_headings(self):
        for page in PAGES:
            for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text()):
                with self.subTest(f"{page.name}: {path}#{anchor}"):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    if anchor:
                        titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                        slugs = [
                            re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles
                        ]
                        self.assertIn(anchor, slugs)

    def test_the_index_lists_every_page(self):
        listed = set(re.findall(r"\]\(([\w-]+\.md)\)", (ROOT / "docs/README.md").read_text()))
        self.assertEqual({path.name for path in ROOT.glob("docs/*.md")} - listed, {"README.md"})

    def test_names_exist(self):
        built = sources("CMakeLists.txt", "*/CMakeLists.txt", "src/**/*.cmake", "tests/*/*.cmake")
        known = HEADERS + covey("settings", "--markdown").stdout + built
        names = r"\b(?:covey_[a-z]\w*|COVEY_[A-Z]\w*[A-Z0-9])\b"
        known = {*re.findall(names, known), "COVEY_TIMOUT"}  # an example of a misspelling
        for page in PAGES:
            unknown = set(re.findall(names, page.read_text())) - known
            if page.name == "inspecting.md":  # Its metrics are named as functions are.
                unknown = set(filter(str.isupper, unknown))
            self.assertEqual(unknown, set(), page.name)

    def test_commands_and_flags_exist(self):
        commands = covey("--complete", "").stdout.split()
        flags = {name: covey("--complete", name, "-").stdout.split() for name in commands}
        for page in PAGES:
            shown = "".join(blocks(page, "sh") + blocks(page, "console"))
            lines = re.sub("#.*", "", shown).splitlines() + re.findall(
                r"`(covey .*?)`", page.read_text()
            )
            for command, rest in re.findall(r"\bcovey ([a-z]+)([^|\n]*)", "\n".join(lines)):
                with self.subTest(f"{page.name}: covey {command}{rest}"):
                    own = re.split(r" -- | \./| python", rest)[0]
                    self.assertLessEqual(set(re.findall(r"--[\w-]+", own)), set(flags[command]))

    def test_troubleshooting_quotes_real_messages(self):
        code = re.sub(r'"\s*"', "", sources("src/**/*.[ch]", "tools/**/*.c"))
        quoted = re.findall(r"^\| `(.*?)` \|", sources("docs/troubleshooting.md"), re.MULTILINE)
        self.assertGreater(len(quoted), 20)
        for message in quoted:
            pattern = r"%[\w.*]+".join(map(re.escape, message.split("…")))
            self.assertTrue(re.search(pattern, code), message)

    def test_the_protocol_lists_every_frame(self):
        types = re.findall(r"CV_FRAME_(\w+) = (\d+)", sources("src/engine/frame.h"))
        listed = re.findall(r"(?<=[|,] )(\d+) ([A-Z_]{3,})\b", sources("docs/protocol.md"))
        self.assertCountEqual([(name, number) for number, name in listed], types)


if __name__ == "__main__":
    unittest.main()
