"""The guide's Slurm and Kubernetes clusters, with their real schedulers and workers on loopback."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
import yaml
from conftest import until
from distributed import Client, Security
from needs import need

pytestmark = pytest.mark.slow

GUIDE = (Path(__file__).parent.parent / "docs/guides/batch.md").read_text()


def block(language):
    (text,) = re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL)
    return text


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """The folder with the guide's certificate, key and dask.yaml."""
    folder = tmp_path_factory.mktemp("tls")
    script = re.search(r"^openssl .*?^END\n", GUIDE, re.MULTILINE | re.DOTALL)[0]
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True, capture_output=True)
    return folder


@contextmanager
def started(command, tls, **env):
    """Whatever it starts ends with it."""
    env = {**os.environ, "PATH": f"{tls}:{Path(sys.executable).parent}:{os.environ['PATH']}", **env}
    with subprocess.Popen(command, cwd=tls, env=env, stdout=subprocess.PIPE, text=True, start_new_session=True) as run:
        try:
            yield run
        finally:
            with suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)


def connect(address, tls):
    files = {"tls_ca_file": "cert.pem", "tls_client_cert": "cert.pem", "tls_client_key": "key.pem"}
    security = Security(require_encryption=True, **{option: str(tls / name) for option, name in files.items()})
    return Client(address, security=security, timeout=90, set_as_default=False)


def listening_addresses(*pids):
    sockets = [each for pid in pids for each in psutil.Process(pid).net_connections()]
    return {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}


def test_the_slurm_cluster_replaces_a_job_that_has_ended(tls):
    need(find_spec("dask_jobqueue") is not None, "dask-jobqueue")
    slurm = {"sbatch": 'cp "$1" job.$$\nbash job.$$ >/dev/null 2>&1 &\necho "Submitted batch job $!"', "scancel": ""}
    for name, script in slurm.items():
        (tls / name).write_text(f"#!/bin/sh\n{script}\n")
        (tls / name).chmod(0o755)
    snippet = block("python").replace("jobs=25", "jobs=1").replace("sleep(60)", "sleep(0.2)")
    settings = {
        "DASK_CONFIG": "dask.yaml",
        "DASK_JOBQUEUE__SLURM__INTERFACE": "lo",
        "DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT": "100ms",
        "DASK_TEMPORARY_DIRECTORY": str(tls),
    }
    with started([sys.executable, "-c", snippet], tls, **settings) as cluster:
        address = re.search(r"tls://[\d.:]+", cluster.stdout.readline())[0]
        with connect(address, tls) as client:
            (first,) = until(lambda: client.run(os.getpid).values())
            assert listening_addresses(cluster.pid, first) == {"127.0.0.1"}
            (expired,) = client.nthreads()
            psutil.Process(first).parent().kill()  # the job's own process, which the worker does not outlive
            assert until(lambda: client.nthreads().keys() - {expired})


def test_the_commands_of_the_kubernetes_pods_make_a_cluster(tls):
    service, *deployments = yaml.safe_load_all(block("yaml"))
    pods = [deployment["spec"]["template"] for deployment in deployments]
    assert service["spec"]["selector"] == pods[0]["metadata"]["labels"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"tls://127.0.0.1:{free.getsockname()[1]}"
    in_cluster = rf"tls://(0\.0\.0\.0|{service['metadata']['name']}):{service['spec']['ports'][0]['port']}"

    def start(pod, *more):
        (container,) = pod["spec"]["containers"]
        args = [re.sub(in_cluster, address, arg) for arg in container["args"]]
        assert address in args
        env = {variable["name"]: variable["value"] for variable in container["env"]}
        return started([*container["command"], *args, *more], tls, DASK_TEMPORARY_DIRECTORY=str(tls), **env)

    with start(pods[0]) as scheduler, start(pods[1], "--host", "127.0.0.1"), connect(address, tls) as client:
        worker = client.submit(os.getpid).result(timeout=90)
        assert listening_addresses(scheduler.pid, worker) == {"127.0.0.1"}
