"""covey bench: its table, its JSON, its flags, and that its check can fail."""

import json
import re
import unittest

from support import tool

QUICK = ["-w", 0, "--iters", 1]
PLACEMENTS = "out_of_place", "in_place"


def table_rows(text):
    return [line.split() for line in text.splitlines() if not line.startswith("#")]


class Reports(unittest.TestCase):
    def bench(self, *arguments, **options):
        result = tool.covey("bench", *arguments, **options)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def results(self, *arguments):
        return json.loads(self.bench("--json", *arguments))["results"]

    def test_the_table(self):
        text = self.bench(
            "-n", 2, "-b", "1K", "-e", "64KiB", "-f", 8, "-d", "half", "-omax", *QUICK
        )
        columns = "size count type redop root" + " time algbw busbw #wrong" * 2
        self.assertIn("# " + columns, " ".join(text.split()))
        rows = table_rows(text)
        self.assertEqual(
            [row[:5] + row[8::4] for row in rows],
            [[str(n), str(n // 2), "f16", "max", "-1", "0", "0"] for n in (1024, 8192, 65536)],
        )
        self.assertEqual(re.findall(r"Rank +(\d) Pid +\d+ on \S+ links shm", text), ["0", "1"])
        self.assertRegex(text, r"# Out of bounds values : 0 OK\n# Avg bus bandwidth    : [\d.]+")

    def test_bandwidths_follow_from_times(self):
        report = json.loads(self.bench("-n", 3, "--sizes", "4096,1M", "--iters=2", "--json"))
        self.assertEqual([rank["rank"] for rank in report["ranks"]], [0, 1, 2])
        self.assertEqual(len({rank["pid"] for rank in report["ranks"]}), 3)
        timings = [(row["size"], row[name]) for row in report["results"] for name in PLACEMENTS]
        for size, timing in timings:
            self.assertEqual(timing["iterations"], 2)
            self.assertAlmostEqual(timing["algbw"] * timing["time_us"] * 1e3 / size, 1)
            self.assertAlmostEqual(timing["busbw"] / timing["algbw"], 4 / 3)
        self.assertAlmostEqual(
            sum(timing["busbw"] for _, timing in timings) / 4, report["avg_busbw"], 5
        )

    def test_iterations_adapt(self):
        [row] = self.results("-n", 2, "--sizes", 8)
        for name in PLACEMENTS:
            self.assertGreater(row[name]["iterations"] * row[name]["time_us"], 29999)

    def test_sizes(self):
        for flags, sizes in [
            (["-e", 40], [8, 16, 32]),
            (["-b", 0, "-e", 4], [0, 1, 2, 4]),
            (["-e", 2], [2]),
            (["--sizes=3k,0,1MB,7B"], [3072, 0, 1 << 20, 7]),
            (["--sizes=15", "-d", "double"], [8]),
        ]:
            with self.subTest(flags):
                rows = self.results("-d", "u8", *flags, *QUICK)
                self.assertEqual([row["size"] for row in rows], sizes)

    def test_every_type_and_reduction_is_exact(self):
        for ranks, size in (1, 1000), (2, 33000), (7, 1000):
            with self.subTest(ranks):
                rows = self.results("-n", ranks, "-d", "all", "-o", "all", "--sizes", size, *QUICK)
                self.assertEqual(len({(row["type"], row["redop"]) for row in rows}), 94)
                self.assertEqual({row[name]["wrong"] for row in rows for name in PLACEMENTS}, {0})

    def test_sizes_and_bandwidths_of_each_operation(self):
        # Of 1,001 elements on 3 ranks: how many are used, the count column, and busbw / algbw.
        whole, even, uneven = (1001, 1001, 1), (999, 333, 2 / 3), (996, 996, 2 / 3)
        blocked = "allgather", "reduce_scatter", "alltoall", "gather", "scatter"
        expected = dict.fromkeys(("broadcast", "reduce", "scan", "exscan", "sendrecv"), whole)
        expected |= dict.fromkeys(blocked, even) | {f"{name}v": uneven for name in blocked}
        for name, (used, count, factor) in expected.items():
            with self.subTest(name):
                rooted = name.rstrip("v") in ("broadcast", "reduce", "gather", "scatter")
                flags = ["-r", "all"] if rooted else []
                rows = self.results(name, "-n", 3, "--sizes", "4004,8", *flags, *QUICK)[::2]
                self.assertEqual([row["root"] for row in rows], [0, 1, 2] if rooted else [-1])
                row, timing = rows[0], rows[0]["out_of_place"]
                self.assertEqual((row["size"], row["count"]), (4 * used, count))
                self.assertAlmostEqual(timing["algbw"] * timing["time_us"] * 1e3 / row["size"], 1)
                self.assertAlmostEqual(timing["busbw"] / timing["algbw"], factor)
                self.assertEqual(
                    row["in_place"] is None, name in ("broadcast", "alltoallv", "sendrecv")
                )

    def test_every_scan_is_exact(self):
        for name in "scan", "exscan":
            with self.subTest(name):
                rows = self.results(name, "-n", 4, "-d", "all", "-o", "all", "--sizes", 400, *QUICK)
                self.assertEqual(len(rows), 94)

    def test_barrier(self):
        [row] = table_rows(self.bench("barrier", "-n", 3, *QUICK))
        self.assertEqual(row[:4] + row[9:], ["0", "0", "none", "none"] + ["N/A"] * 4)

    def test_send(self):
        rows = self.results("send", "-n", 3, "--sizes", "8,1M", "--iters", 9)
        self.assertEqual([row["size"] for row in rows], [8, 1 << 20])
        for row in rows:
            self.assertIsNone(row["in_place"])
            self.assertEqual(row["out_of_place"]["busbw"], row["out_of_place"]["algbw"])

    def test_as_a_rank_under_a_launcher(self):
        command = [tool.COVEY, "bench", "--json", "--sizes", 8, *QUICK]
        result = tool.covey("run", "-n", 2, "--no-tag", *command, env={"COVEY_LINKS": "tcp"})
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertEqual(
            [rank["links"] for rank in json.loads(result.stdout)["ranks"]], ["tcp"] * 2
        )


class Spoiled(unittest.TestCase):
    """The tool with doubles/spoiler.c between it and the library."""

    def bench(self, way, *arguments):
        command = [tool.program("covey_spoiled"), "bench", "-n", 2, "--sizes", "64K", *QUICK]
        return tool.run(*command, *arguments, env={"TEST_SPOIL": way})

    def wrong(self, way, *arguments):
        result = self.bench(way, "--json", *arguments)
        self.assertEqual(result.returncode, 1, result.stderr)
        [row] = json.loads(result.stdout)["results"]
        return [row[name]["wrong"] for name in PLACEMENTS if row[name]]

    def test_one_bit_at_either_end(self):
        result = self.bench("flip")
        self.assertEqual(result.returncode, 1)
        self.assertEqual([row[8::4] for row in table_rows(result.stdout)], [["2", "2"]])
        self.assertIn("# Out of bounds values : 4 FAILED", result.stdout)

    def test_an_element_that_is_never_written(self):
        self.assertEqual(self.wrong("skip"), [1, 1])

    def test_a_misplaced_segment(self):
        self.assertEqual(self.wrong("shift"), [8192, 8192])

    def test_each_short_message(self):
        self.assertEqual(self.wrong("", "send"), [4])

    def test_a_block_from_the_wrong_rank(self):
        self.assertEqual(self.wrong("", "alltoall"), [8192, 8192])

    def test_a_short_broadcast(self):
        self.assertEqual(self.wrong("", "broadcast", "--root", 1), [1])

    def test_a_result_at_the_wrong_root(self):
        self.assertEqual(self.wrong("", "reduce", "--root", 1), [16384, 16384])

    def test_a_scan_over_one_rank_too_many(self):
        self.assertEqual(self.wrong("", "exscan"), [16384, 16384])

    def test_the_time_is_the_slowest_ranks(self):
        [row] = table_rows(self.bench("slow").stdout)
        self.assertGreaterEqual(float(row[5]), 20000)

    def test_a_rank_that_dies_is_named(self):
        result = self.bench("exit")
        self.assertEqual(result.returncode, 9, result.stderr)
        self.assertRegex(result.stderr, r"covey bench: rank 1 \(pid \d+\) exited with status 9")
        self.assertNotIn("Out of bounds", result.stdout)


class Mistakes(unittest.TestCase):
    def test_bad_flags_are_refused_once(self):
        for arguments, text in [
            (["alreduce"], "did you mean 'allreduce'"),
            (["--iter", 3], "did you mean '--iters'"),
            (["--iters", 0], "--iters takes a whole number"),
            (["-b", "8X"], "--minbytes takes a size"),
            (["-e", "-1"], "--maxbytes takes a size"),
            (["-e", "99999999999T"], "--maxbytes takes a size"),
            (["-b", "2M", "-e", "1M"], "is above"),
            (["-f", 1], "--stepfactor"),
            (["--sizes", "8,,16"], "--sizes takes a size"),
            (["--sizes", "8," * 256 + "8"], "more than 256 sizes"),
            (["--sizes", 8, "-b", 8], "cannot be combined"),
            (["-d", "f33"], "did you mean 'f32'"),
            (["-o", "bxor"], "f32 cannot be reduced with bxor"),
            (["send", "-o", "sum"], "takes no --op"),
            (["scan", "-r", 0], "takes no --root"),
            (["gather", "-r", 2], "--root 2 is not a rank"),
            (["gather", "-r", "-1"], "--root takes a whole number"),
            (["send", "-n", 1], "from 2 to"),
            (["barrier", "-e", 8], "takes no size"),
        ]:
            with self.subTest(arguments):
                result = tool.covey("bench", "-n", 2, *arguments)
                self.assertEqual((result.returncode, result.stdout), (2, ""))
                self.assertIn(text, result.stderr)
                self.assertEqual(result.stderr.count("covey bench:"), 1)

    def test_a_job_that_cannot_run(self):
        for arguments, variables, text in [
            (["send"], {}, "needs at least 2 ranks"),
            (["gather", "-r", 1], {}, "--root 1 is not a rank"),
            ([], {"COVEY_LINKS": "pigeon"}, "pigeon"),
        ]:
            result = tool.covey("bench", *arguments, env=variables)
            self.assertEqual((result.returncode, result.stdout), (1, ""))
            self.assertIn(text, result.stderr)


if __name__ == "__main__":
    unittest.main()
