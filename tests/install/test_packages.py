"""Each way to get Covey gives a C and a C++ program, outside the checkout, that outlive a rank."""

import os
import re
import shlex
import shutil
import sys
import tempfile
import unittest
from pathlib import Path

from support.tool import BUILD, ROOT, covey, run

BUILD_SECONDS = 540
CACHE = dict(re.findall(r"^(\w+):\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE))
LIB = CACHE["CMAKE_INSTALL_LIBDIR"]


class Outside(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory(prefix="covey-install-")
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name).resolve()
        shutil.copytree(ROOT / "tests/install/consumer", cls.folder, dirs_exist_ok=True)

    @classmethod
    def do(cls, *command, **options):
        done = run(*command, cwd=cls.folder, deadline=BUILD_SECONDS, **options)
        if done.returncode != 0:
            raise AssertionError(f"{done.args}: {done.stdout}{done.stderr}")
        return done.stdout

    def assert_jobs_run(self, prefix, *programs):
        for program in programs or ("./job_c", "./job_cpp"):
            output = self.do(prefix / "bin/covey", "run", "-n", 3, "--no-tag", program)
            self.assertEqual(output, "sums 6 3\n" * 2)
            if sys.platform == "linux":
                for path in re.findall(r"libcovey\S* => (\S+)", self.do("ldd", program)):
                    self.assertIn(prefix, Path(path).resolve().parents)

    def pkg_config(self, prefix, *options):
        where = {"PKG_CONFIG_PATH": prefix / LIB / "pkgconfig"}
        return shlex.split(self.do("pkg-config", *options, "covey", env=where))

    def build_with_pkg_config(self, prefix):
        flags = self.pkg_config(prefix, "--cflags", "--libs")
        self.do("cc", "job.c", "-o", "job_c", *flags)
        self.do("c++", "job.cpp", "-o", "job_cpp", *flags)

    def build_with_cmake(self, *options):
        self.do("cmake", "-G", "Ninja", "-S", ".", "-B", "made", *options)
        self.do("ninja", "-C", "made")
        return "made/job_c", "made/job_cpp"


class Installed(Outside):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.do("cmake", "--install", BUILD, "--prefix", cls.folder / "first")
        cls.prefix = (cls.folder / "first").rename(cls.folder / "moved")
        cls.commands = re.findall(r"^  (\w+)  ", covey("--help").stdout, re.MULTILINE)

    def test_pkg_config(self):
        self.build_with_pkg_config(self.prefix)
        self.assert_jobs_run(self.prefix)
        version = covey("--version").stdout.split()[1:]
        self.assertEqual(self.pkg_config(self.prefix, "--modversion"), version)

    def test_the_static_library(self):
        flags = self.pkg_config(self.prefix, "--cflags", "--libs", "--static")
        flags[flags.index("-lcovey")] = self.prefix / LIB / "libcovey.a"
        self.do("cc", "job.c", "-o", "job_static", *flags)
        self.assert_jobs_run(self.prefix, "./job_static")

    def test_find_package(self):
        programs = self.build_with_cmake(f"-DCMAKE_PREFIX_PATH={self.prefix}")
        self.assert_jobs_run(self.prefix, *programs)

    @unittest.skipUnless(sys.platform == "linux", "these are ELF's names")
    def test_the_library_is_versioned_and_nothing_leads_to_the_checkout(self):
        library = self.prefix / LIB / "libcovey.so"
        self.assertRegex(library.resolve().name, r"^libcovey\.so\.0\.\d+\.\d+$")
        self.assertIn("soname: [libcovey.so.0]", self.do("readelf", "-d", library))
        texts = [path.read_text() for path in self.prefix.glob(f"{LIB}/**/covey*.*")]
        for binary in library, library.with_name("libcovey_mpi.so"), self.prefix / "bin/covey":
            texts.append(self.do("readelf", "-d", binary))
        self.assertEqual([text for text in texts if str(ROOT) in text], [])

    def man(self, name, section):
        page = self.prefix / f"share/man/man{section}/{name}.{section}"
        done = run("groff", "-man", "-Tascii", "-ww", "-P-cbou", "-rLL=2000n", page)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return " ".join(done.stdout.split())

    @unittest.skipUnless(shutil.which("groff"), "there is no groff")
    def test_man_pages_hold_every_line_of_the_help(self):
        for command in [[], *([name] for name in self.commands if name != "help")]:
            page = self.man("-".join(["covey", *command]), 1)
            for line in covey(*command, "--help").stdout.splitlines():
                self.assertIn(" ".join(re.sub("^(Usage|Flags):", "", line).split()), page)
        self.assertRegex(self.man("covey", 7), r"COVEY_DEAD_AFTER [A-Z][^:]+: dead_after.*?: 5s")
        self.assertIn("covey_status covey_init(", self.man("covey", 3))
        self.assertIn("COVEY_LINK_VERSION", self.man("covey_link", 3))

    def shell(self, *command):
        path = {"PATH": f"{self.prefix / 'bin'}:{os.environ['PATH']}"}
        return self.do(*command, env=path).split()

    def test_bash_completes(self):
        script = self.prefix / "share/bash-completion/completions/covey"
        ask = (
            'source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _covey; echo "${COMPREPLY[@]}"'
        )
        self.assertEqual(self.shell("bash", "-c", ask, script, "covey", ""), self.commands)
        self.assertEqual(
            self.shell("bash", "-c", ask, script, "covey", "run", "--el"), ["--elastic"]
        )

    @unittest.skipUnless(shutil.which("zsh"), "there is no zsh")
    def test_zsh_completes(self):
        """A double of compadd prints the candidates, as there is no line editor."""
        ask = "compadd() { print ${(P)2} }; fpath=($0); autoload _covey;"
        ask += 'words=("$@") CURRENT=$#; _covey'
        functions = self.prefix / "share/zsh/site-functions"
        self.assertEqual(self.shell("zsh", "-fc", ask, functions, "covey", ""), self.commands)
        self.assertIn("import", self.shell("zsh", "-fc", ask, functions, "covey", "key", "i"))


class Subdirectory(Outside):
    def test_add_subdirectory(self):
        # With this build's own flags, CI's compiler cache already has every object.
        same = "CMAKE_BUILD_TYPE", "CMAKE_C_COMPILER_LAUNCHER", "COVEY_WERROR"
        same += (f"CMAKE_C_FLAGS_{CACHE['CMAKE_BUILD_TYPE'].upper()}",)
        options = [f"-D{name}={CACHE.get(name, '')}" for name in same]
        programs = self.build_with_cmake(f"-DCOVEY_SOURCE={ROOT}", *options)
        self.assert_jobs_run(self.folder / "made/covey", *programs)
        self.do("cmake", "--install", "made", "--prefix", "theirs")
        self.assertFalse((self.folder / "theirs").exists())


@unittest.skipUnless(shutil.which("dpkg-shlibdeps"), "this is not Debian")
class Deb(Outside):
    def test_the_package(self):
        self.do("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", self.folder)
        (package,) = self.folder.glob("covey_*.deb")
        needs = self.do("dpkg-deb", "--field", package, "Depends").strip()
        self.assertRegex(needs, "libgnutls.*libjansson")
        self.assertNotIn("covey", needs)
        owners = {row.split()[1] for row in self.do("dpkg-deb", "-c", package).splitlines()}
        self.assertEqual(owners, {"root/root"})

        # That root has no packages; the libraries come from the system's.
        (self.folder / "root/var/lib/dpkg").mkdir(parents=True)
        fake_ldconfig = self.folder / "fakes/ldconfig"  # The real one would change this machine.
        fake_ldconfig.parent.mkdir()
        fake_ldconfig.write_text('#!/bin/sh\n: >"$0.ran"\n')
        fake_ldconfig.chmod(0o755)
        forced = "--force-depends,not-root,bad-path,script-chrootless", "--log=dpkg.log"
        path = {"PATH": f"{fake_ldconfig.parent}:{os.environ['PATH']}"}
        self.do("dpkg", f"--root={self.folder}/root", *forced, "--install", package, env=path)
        self.assertTrue(fake_ldconfig.with_suffix(".ran").exists())
        self.build_with_pkg_config(self.folder / "root/usr")
        self.assert_jobs_run(self.folder / "root/usr")
        self.assertTrue((self.folder / "root/usr/share/man/man1/covey-run.1").is_file())


if __name__ == "__main__":
    unittest.main()
