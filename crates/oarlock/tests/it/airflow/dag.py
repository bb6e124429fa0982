"""A DAG with a task for each entry of $APPLICATIONS. As a script, it runs once and prints how each task ended."""

import json
import os

from airflow.providers.cncf.kubernetes.operators.spark_kubernetes import SparkKubernetesOperator
from airflow.sdk import DAG

with DAG("oarlock") as dag:
    for name, application in json.loads(os.environ["APPLICATIONS"]).items():
        SparkKubernetesOperator(
            task_id=name,
            namespace=os.environ["NAMESPACE"],
            application_file=json.dumps(application),
            startup_timeout_seconds=240,
        )

if __name__ == "__main__":
    from airflow.utils.db import initdb

    initdb()
    for task in dag.test().get_task_instances():
        print("TASK", task.task_id, task.state)
