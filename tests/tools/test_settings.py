"""covey settings, and the page that holds its table."""

import json
import unittest

from support import tool

KEY = "correct horse battery staple"


def rows(result):
    return {row["name"]: row for row in json.loads(result.stdout)["settings"]}


class Settings(unittest.TestCase):
    def test_lists_every_setting_with_its_meaning(self):
        listing = tool.covey("settings")
        self.assertEqual((listing.returncode, listing.stderr), (0, ""))
        self.assertLessEqual(max(map(len, listing.stdout.splitlines())), 80)
        table = rows(tool.covey("settings", "--json"))
        self.assertEqual(table["dead_after"]["default"], "5s")
        for row in table.values():
            self.assertIn(row["variable"], listing.stdout)
            self.assertIn(row["meaning"], " ".join(listing.stdout.split()))
            self.assertEqual((row["value"], row["error"]), (None, None))

    def test_shows_values_but_no_secret(self):
        for key, status in (KEY, 0), ("horse", 1):
            env = {"COVEY_TIMEOUT": "77ms", "COVEY_KEY": key, "COVEY_SIZE": ""}
            for flags in [], ["--json"]:
                result = tool.covey("settings", *flags, env=env)
                self.assertEqual(result.returncode, status)
                self.assertIn("77ms", result.stdout)
                self.assertIn("(hidden)", result.stdout)
                self.assertNotIn("horse", result.stdout + result.stderr)

    def test_reports_every_bad_value(self):
        env = {"COVEY_SIZE": "many", "COVEY_JOB": "caf\udce9\x1b", "COVEY_RANK": "0"}
        result = tool.covey("settings", "--json", env=env)
        self.assertEqual(result.returncode, 1)
        table = rows(result)
        self.assertEqual({name for name, row in table.items() if row["error"]}, {"size", "job"})
        self.assertEqual(table["job"]["value"], "caf??")
        self.assertIn('COVEY_SIZE: bad value "many"', result.stderr)
        self.assertIn("COVEY_JOB", result.stderr)

    def test_warns_of_unknown_variables(self):
        result = tool.covey("settings", env={"COVEY_TIMOUT": "1"})
        self.assertEqual(result.returncode, 0)
        self.assertRegex(result.stderr, 'warning: .*COVEY_TIMOUT.*"timeout"')

    def test_the_page_is_up_to_date(self):
        table = tool.covey("settings", "--markdown").stdout
        self.assertIn("COVEY_SEED", table)
        page = (tool.ROOT / "docs" / "settings.md").read_text(encoding="utf-8")
        self.assertTrue(
            f"\n\n{table}\n" in page,
            "replace the table in docs/settings.md with the output of `covey settings --markdown`",
        )


if __name__ == "__main__":
    unittest.main()
