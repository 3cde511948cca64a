"""`covey ca`, its files as users keep them, and jobs that hold certificates in place of a key."""

import json
import re
import shutil
import stat
import tempfile
import unittest
from pathlib import Path

from support import tool
from support.ranks import Job, exercise, on_each_link

NAMES = ["node-a", "node-a.example.org", "192.0.2.7", "2001:db8::7"]
BLOCK = re.compile(r"-----BEGIN.*?-----END[A-Z ]*-----\n", re.DOTALL)


class WithFiles(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.ca("new", "lab")
        self.ca("issue", *NAMES)
        self.member = self.folder / "node-a.pem"

    def ca(self, *words):
        done = tool.covey("ca", *words, cwd=self.folder)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def refused(self, complaint, *words):
        done = tool.covey("ca", *words, cwd=self.folder)
        self.assertNotEqual(done.returncode, 0)
        self.assertIn(complaint, done.stderr)

    def show(self, *path):
        return json.loads(self.ca("show", "--json", *path))

    def issue(self, name, ca="covey-ca.pem"):
        self.ca("issue", name, "--ca", ca)
        return self.folder / f"{name}.pem"

    def outsider(self):
        self.ca("new", "--ca", "other.pem")
        return self.issue("outsider", "other.pem")

    def save(self, name, text, encoding="utf-8"):
        (self.folder / name).write_bytes(text.encode(encoding))
        return self.folder / name

    def openssl(self, words):
        if not shutil.which("openssl"):
            self.skipTest("openssl is not installed")
        done = tool.run("openssl", *words.split(), cwd=self.folder)
        self.assertEqual(done.returncode, 0, done.stderr)


class Tool(WithFiles):
    def test_a_later_run_reloads_the_ca(self):
        ca, member = self.show(), self.show("node-a.pem")
        self.assertEqual((ca["kind"], ca["names"]), ("ca", ["lab"]))
        self.assertEqual((member["kind"], member["names"]), ("member", NAMES))
        self.assertEqual((member["issuer"], member["ca"]), ("lab", ca["ca"]))
        self.assertRegex(ca["ca"], "^[0-9a-f]{64}$")
        self.assertLess(member["expires"], ca["expires"])

    def test_files_are_private_and_members_lack_the_cas_key(self):
        ca = self.folder / "covey-ca.pem"
        for path in (ca, self.member):
            self.assertEqual(stat.S_IMODE(path.stat().st_mode), 0o600)
        key, certificate = BLOCK.findall(ca.read_text())
        self.assertNotIn(key, self.member.read_text())
        self.assertEqual(BLOCK.findall(self.member.read_text())[2:], [certificate])

    def test_openssl_accepts_them(self):
        for check in ("-verify_ip 2001:db8::7", "-verify_hostname node-a.example.org"):
            self.openssl(f"verify -x509_strict -CAfile covey-ca.pem {check} node-a.pem")

    def test_a_member_does_not_outlast_its_ca(self):
        self.ca("issue", "late", "--days", "30000")
        self.assertEqual(self.show("late.pem")["expires"], self.show()["expires"])

    def test_nothing_is_replaced_unasked(self):
        before = self.show(), self.member.read_text()
        self.refused("--force", "new")
        self.refused("--force", "issue", "node-a")
        self.refused("holds a CA", "issue", "covey-ca", "--force")
        self.assertEqual((self.show(), self.member.read_text()), before)
        self.ca("issue", "node-a", "--force")
        self.assertNotEqual(self.member.read_text(), before[1])

    def test_mistakes_are_named(self):
        self.refused('bad name "a,b"', "issue", "a,b")
        self.refused("1 to 32 names, not 33", "issue", *(f"n{i}" for i in range(33)))
        self.refused("up to 253", "issue", "n" * 254)
        self.refused("36500", "issue", "b", "--days", "36501")
        self.refused("days", "issue", "b", "--days", "0")
        self.refused("No such file", "issue", "b", "--ca", "absent.pem")
        self.refused("is not a CA", "issue", "b", "--ca", "node-a.pem")
        self.refused("not a regular file", "show", ".")
        self.refused("is too long", "show", self.save("big", "#" * 65536))

    def test_a_later_format_is_refused(self):
        self.openssl(
            "req -x509 -newkey ed25519 -nodes -keyout k.pem -out c.pem -subj /O=Covey/OU=format-2"
        )
        both = (self.folder / "k.pem").read_text() + (self.folder / "c.pem").read_text()
        self.refused('knows only "format 1"', "issue", "b", "--ca", self.save("later.pem", both))


class Jobs(WithFiles):
    def run_job(self, *each, **common):
        with Job(len(each), **common) as job:
            exercise(job.form(*(job.start(n, **own) for n, own in enumerate(each))))

    def cannot_start(self, complaint, **settings):
        with Job(2) as job:
            job.start(1, **settings).fails("CONFIG", complaint)

    @on_each_link
    def test_outsiders_are_told_why_and_members_go_on(self, link):
        home = Path(tempfile.mkdtemp(dir=self.folder))
        other, second, outsider = home / "other.pem", home / "b.pem", home / "x.pem"
        self.ca("new", "--ca", other)
        self.ca("issue", "x", "--ca", other, "-o", outsider)
        self.ca("issue", "b", "-o", second)
        both = self.save(home / "both.pem", self.member.read_text() + outsider.read_text())
        with Job(2, env={"XDG_CONFIG_HOME": home}, **link) as job:
            seed = job.start(0, cert_file=self.member)
            job.start(1, cert_file=outsider).fails("AUTH", "not from a CA .* read from .*x.pem", 0)
            job.start(1, cert_file=outsider, ca_file=both).fails("AUTH", "does not accept", 0)
            job.start(1, key="a key is no certificate").fails("AUTH", "it has a certificate", 0)
            exercise(job.form(seed, cert_file=second))
        self.assertFalse((home / "covey").exists(), "a per-user key was made")

    def test_through_an_all_gather(self):
        files = [self.member, self.issue("b"), self.issue("c")]
        gather_in = tempfile.mkdtemp(dir=self.folder)
        self.run_job(*({"cert_file": path, "gather_in": gather_in} for path in files), seed=None)

    def test_an_all_gather_names_the_odd_rank(self):
        for odd, status, complaint in (
            (self.outsider(), "AUTH", "the CA of rank 2 differs"),
            (None, "CONFIG", "rank 0 sets cert_file, but rank 2 does not"),
        ):
            gather_in = tempfile.mkdtemp(dir=self.folder)
            with Job(3, seed=None) as job:
                files = [self.member, self.member, odd]
                ranks = [job.start(n, gather_in=gather_in, cert_file=files[n]) for n in range(3)]
                for rank in ranks:
                    rank.fails(status, complaint, 2)

    def test_two_cas_can_be_trusted_while_one_replaces_the_other(self):
        files = [self.member, self.outsider()]
        both = self.save("both.pem", "".join(BLOCK.findall(path.read_text())[2] for path in files))
        self.run_job(*({"cert_file": path} for path in files), ca_file=both)

    def test_files_from_another_ca_need_it_named(self):
        self.openssl("req -x509 -newkey ed25519 -nodes -keyout ca.key -out ca.crt -subj /CN=firm")
        self.openssl("req -newkey rsa:2048 -nodes -keyout tls.key -out tls.csr -subj /CN=pod")
        self.save("ext", "extendedKeyUsage=serverAuth,clientAuth\n")
        sign = "x509 -req -in tls.csr -CA ca.crt -CAkey ca.key -set_serial 1 -extfile ext -out"
        self.openssl(f"{sign} tls.crt")
        own = {"cert_file": self.folder / "tls.crt", "cert_key_file": self.folder / "tls.key"}
        ca = self.folder / "ca.crt"
        self.run_job(own, own, ca_file=ca)

        chain = self.save("chain.crt", own["cert_file"].read_text() + ca.read_text())
        self.cannot_start("name the CA to trust in ca_file", **own | {"cert_file": chain})
        self.save("ext", "extendedKeyUsage=serverAuth\n")
        self.openssl(f"{sign} tls.crt")
        self.cannot_start("not for both TLS servers and clients", **own, ca_file=ca)
        self.openssl(f"{sign} tls.crt -days -1")
        self.cannot_start("expired at", **own, ca_file=ca)

    def test_files_as_editors_save_them(self):
        text = self.member.read_text()
        bare = "".join(BLOCK.findall(text))
        windows = self.save("windows.pem", bare.replace("\n", "\r\n"), "utf-8-sig")
        pasted = self.save("pasted.pem", "".join(f"  {line} \n" for line in text.splitlines()))
        self.run_job({"cert_file": windows}, {"cert_file": pasted})

    def test_bad_files_are_named(self):
        key, own, ca = BLOCK.findall(self.member.read_text())
        other_key, _, other_ca = BLOCK.findall(self.outsider().read_text())
        for text, complaint in (
            ("", "holds no certificate"),
            (own + ca, "holds no private key"),
            (key + own[:200], "damaged or cut short"),
            (key + own, "name the CA to trust"),
            (other_key + own + ca, "is not that of the first certificate"),
            (key + own * 5 + ca, "a chain of 5 certificates; the most is 4"),
            (key + own + other_ca, "not signed by a CA that this rank trusts"),
        ):
            self.cannot_start(complaint, cert_file=self.save("bad.pem", text))
        self.cannot_start("UTF-16", cert_file=self.save("bad.pem", key + own + ca, "utf-16"))
        self.cannot_start("covey ca issue", cert_file=self.folder / "covey-ca.pem")
        self.cannot_start("ca_file is set, but cert_file", ca_file=self.member)


if __name__ == "__main__":
    unittest.main()
