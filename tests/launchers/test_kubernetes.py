"""The example manifest's variables, given by hand: no Kubernetes runs here."""

import contextlib
import re

import cluster

from support import tool

MANIFEST = (tool.ROOT / "examples/launchers/job.yaml").read_text()


class IndexedJob(cluster.Cluster):
    def test_the_seeds_name_may_come_late(self):
        variables = dict(re.findall(r'\{name: (COVEY_\w+), value: "(.*)"\}', MANIFEST))
        self.assertIn(f"completions: {variables['COVEY_SIZE']}\n", MANIFEST)
        self.write("nsswitch.conf", "hosts: files\n")
        with contextlib.ExitStack() as stack:
            pods = [
                stack.enter_context(
                    tool.start(
                        *self.on(1 + index // 2, "nsswitch.conf"),
                        cluster.RANK,
                        env=variables | {"JOB_COMPLETION_INDEX": index, "COVEY_KEY": "k" * 32},
                    )
                )
                for index in range(4)
            ]
            self.assertIn("cannot find the seed yet", pods[3].stderr.readline())
            with (self.folder / "hosts").open("a") as names:
                names.write(f"{self.hosts[1].address} train-0.train\n")
            for pod, expected in zip(pods, cluster.ON_TWO_HOSTS):
                self.assert_reports(tool.finish(pod), [expected])


if __name__ == "__main__":
    cluster.main()
