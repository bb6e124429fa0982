"""A Spark application that reports what its driver and executors were given.

Each task, and then the driver, waits for the test to create /tmp/go in its pod.
"""

import json
import os
import sys
import time
from pathlib import Path

from pyspark import SparkContext


def wait_for_test() -> None:
    while not Path("/tmp/go").exists():
        time.sleep(0.2)


def surroundings() -> dict[str, object]:
    files = ["/secret/key", "/settings/key", "/scratch/init", "/scratch/sidecar"]
    return {
        "env": {name: value for name, value in os.environ.items() if name.startswith("PROBE_")},
        "files": {name: Path(name).read_text() for name in files},
    }


def task(_: int) -> dict[str, object]:
    wait_for_test()
    return surroundings()


if __name__ == "__main__":
    context = SparkContext()
    report = {
        "arguments": sys.argv[1:],
        "conf": {key: value for key, value in context.getConf().getAll() if key.startswith("spark.probe.")},
        "executors": context.parallelize(range(2), 2).map(task).collect(),
        "driver": surroundings(),
    }
    print("REPORT", json.dumps(report), flush=True)
    wait_for_test()
    context.stop()
